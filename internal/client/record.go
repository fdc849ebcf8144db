package client

import "time"

// The types here have the same fields, in the same order, as the types of the
// same names in package weir, which documents them. If the two drift apart,
// package weir stops compiling.

// Header is the constraint that weir.Header satisfies.
type Header interface{ ~header }

type header = struct {
	Key   string
	Value []byte
}

// Position is the constraint that weir.Position satisfies.
type Position interface{ ~position }

type position = struct {
	Partition int
	Offset    int64
}

// Record is what a producer writes. Record[weir.Header] is the underlying type
// of weir.Record.
type Record[H Header] = struct {
	Key, Value []byte
	Headers    []H
	Time       time.Time
	Partition  *int
}

// Message is a record as it is read. A Message[weir.Header] converts to a weir.Message.
type Message[H Header] struct {
	Topic      string
	Partition  int
	Offset     int64
	Key, Value []byte
	Headers    []H
	Time       time.Time
	Attempt    int
	AppendTime time.Time
}

// Gap is a run of records that went unread. It converts to a weir.Gap.
type Gap struct {
	Topic     string
	Partition int
	From, To  int64
}
