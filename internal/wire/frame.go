// Package wire is Weir's protocol: frames, and the messages inside them.
// docs/protocol.md is its specification.
//
//	0 u32  length of the body
//	4 u8   type
//	5 u32  correlation number, chosen by the client and echoed by the broker
//	9      body
//
// A request is answered by any number of Part frames and then by one Reply or
// one Error. That one shape carries a fetch, a partition at a time; a member's
// assignments, for as long as it is a member; and a backup.
package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/weirmq/weir/internal/errcode"
)

const (
	// HeaderSize is the size of a frame with an empty body.
	HeaderSize = 9
	// Magic opens a hello.
	Magic = "WEIR"
	// Version is the protocol that this release speaks.
	Version = 1
)

// Type says what a frame holds.
type Type uint8

// The requests, each with its body and the bodies that answer it.
const (
	TypeHello           Type = iota + 1 // Hello -> Welcome
	TypeMetadata                        // Metadata -> Topics
	TypeProduce                         // Produce -> Produced
	TypeFetch                           // Fetch -> parts FetchPart, then Fetched
	TypeOffsets                         // Offsets -> Ranges
	TypeJoin                            // Join -> parts Assignment, then only ever an error
	TypeHeartbeat                       // Empty -> Empty
	TypeCommit                          // Commit -> Committed
	TypeRelease                         // Release -> Empty
	TypeCreateTopic                     // ChangeTopic -> Topic
	TypeAlterTopic                      // ChangeTopic -> Topic
	TypeDeleteTopic                     // Name -> Empty
	TypeListGroups                      // Empty -> Groups
	TypeDescribeGroup                   // Name -> Group
	TypeSeek                            // Seek -> Sought
	TypeDeleteGroup                     // Name -> Empty
	TypeHealth                          // Empty -> Health
	TypeBackup                          // Empty -> parts Chunk, then Empty
	TypeWork                            // Work -> parts News, then only ever an error
	TypeAnswer                          // Answer -> Answered
	TypeRemainder                       // Remainder -> Remaining
	TypeAlterGroup                      // AlterGroup -> Empty
	TypePending                         // Pending -> parts PendingRecord, then Empty
	TypeRetry                           // Selection -> Selected
	TypeSkip                            // Selection -> Selected
	TypeSchedule                        // Schedule -> Scheduled
	TypeListScheduled                   // ListScheduled -> ScheduledPage
	TypeCancelScheduled                 // CancelScheduled -> Cancelled
	TypeStatus                          // Empty -> Status
	TypePurge                           // Purge -> Purged
	TypeClusterStatus                   // Empty -> Cluster
	TypeClusterRemove                   // Name -> Empty
	TypeClusterHandover                 // Name -> Name
	TypeClusterVerify                   // Empty -> Findings
	TypeClusterKey                      // AskKey -> Key

	// EndOfRequests is one past the last request.
	EndOfRequests
)

// The frames that a broker sends.
const (
	TypeReply Type = 0x80 + iota // the request succeeded
	TypeError                    // it failed, with a Failure; under correlation 0, so has the connection
	TypePart                     // more follows
)

var typeNames = [EndOfRequests]string{"", "hello", "metadata", "produce", "fetch", "offsets", "join", "heartbeat",
	"commit", "release", "create_topic", "alter_topic", "delete_topic", "list_groups", "describe_group", "seek",
	"delete_group", "health", "backup", "work", "answer", "remainder", "alter_group", "pending", "retry", "skip",
	"schedule", "list_scheduled", "cancel_scheduled", "status", "purge",
	"cluster_status", "cluster_remove", "cluster_handover", "cluster_verify", "cluster_key"}

func (t Type) String() string {
	if t == 0 || t >= EndOfRequests {
		return fmt.Sprintf("type_%d", uint8(t))
	}
	return typeNames[t]
}

// Header is the start of a frame.
type Header struct {
	Length      uint32
	Type        Type
	Correlation uint32
}

// ParseHeader reads the first HeaderSize bytes of b. Check Length against a
// limit before allocating anything for it.
func ParseHeader(b []byte) Header {
	return Header{binary.BigEndian.Uint32(b), Type(b[4]), binary.BigEndian.Uint32(b[5:])}
}

// AppendFrame appends a whole frame to buf.
func AppendFrame(buf []byte, t Type, correlation uint32, m Message) []byte {
	return AppendFrameHead(buf, t, correlation, m, 0)
}

// AppendFrameHead appends a frame whose last tail bytes the caller will send itself.
func AppendFrameHead(buf []byte, t Type, correlation uint32, m Message, tail int) []byte {
	start := len(buf)
	buf = Append(binary.BigEndian.AppendUint32(append(buf, 0, 0, 0, 0, byte(t)), correlation), m)
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-HeaderSize+tail))
	return buf
}

// Append appends a message's body to buf.
func Append(buf []byte, m Message) []byte {
	c := codec{buf: buf}
	m.fields(&c)
	return c.buf
}

// Decode fills m from a frame's body, reusing the memory of m's lists. Byte
// slices in m are the body's own. Bytes after the last known field are ignored,
// which is how messages grow.
func Decode(body []byte, m Message) error {
	c := codec{buf: body, decoding: true}
	m.fields(&c)
	if c.problem != "" {
		return errcode.New(errcode.Malformed, "malformed frame: %s", c.problem)
	}
	return nil
}
