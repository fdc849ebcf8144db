package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// Kafka's error codes, under its own names.
const (
	unknownServerError                 = -1
	offsetOutOfRange                   = 1
	corruptMessage                     = 2
	unknownTopicOrPartition            = 3
	notLeaderOrFollower                = 6
	messageTooLarge                    = 10
	coordinatorNotAvailable            = 15
	invalidTopic                       = 17
	notEnoughReplicas                  = 19
	illegalGeneration                  = 22
	inconsistentGroupProtocol          = 23
	invalidGroupID                     = 24
	unknownMemberID                    = 25
	invalidSessionTimeout              = 26
	rebalanceInProgress                = 27
	topicAuthorizationFailed           = 29
	groupAuthorizationFailed           = 30
	clusterAuthorizationFailed         = 31
	unsupportedSASLMechanism           = 33
	illegalSASLState                   = 34
	unsupportedVersion                 = 35
	topicAlreadyExists                 = 36
	invalidPartitions                  = 37
	invalidReplicationFactor           = 38
	invalidReplicaAssignment           = 39
	invalidConfig                      = 40
	invalidRequest                     = 42
	unsupportedForMessageFormat        = 43
	policyViolation                    = 44
	outOfOrderSequenceNumber           = 45
	transactionalIDAuthorizationFailed = 53
	kafkaStorageError                  = 56
	saslAuthenticationFailed           = 58
	nonEmptyGroup                      = 68
	groupIDNotFound                    = 69
	unsupportedCompressionType         = 76
	groupMaxSizeReached                = 81
	fencedInstanceID                   = 82
	invalidRecord                      = 87
)

// codes says what Kafka's clients are told of each of Weir's errors. What counts
// is what they then do, which depends on the request: the first column is for
// requests about topics, and the second for those about groups.
var codes = map[errcode.Code]struct{ topic, group int16 }{
	errcode.Malformed:        {invalidRecord, unknownServerError},
	errcode.Invalid:          {invalidTopic, invalidGroupID},
	errcode.Limit:            {policyViolation, groupMaxSizeReached},
	errcode.Forbidden:        {topicAuthorizationFailed, groupAuthorizationFailed},
	errcode.UnknownTopic:     {unknownTopicOrPartition, unknownTopicOrPartition},
	errcode.UnknownPartition: {unknownTopicOrPartition, unknownTopicOrPartition},
	errcode.TopicExists:      {topic: topicAlreadyExists},
	errcode.UnknownGroup:     {group: groupIDNotFound},
	errcode.OutOfRange:       {offsetOutOfRange, offsetOutOfRange},
	errcode.OutOfOrder:       {topic: outOfOrderSequenceNumber},
	// Not DUPLICATE_SEQUENCE_NUMBER, which clients take for success.
	errcode.StaleSequence: {topic: outOfOrderSequenceNumber},
	// The one code that all clients read as "nothing was written, try again".
	errcode.TopicFull:     {topic: notEnoughReplicas},
	errcode.DiskFull:      {kafkaStorageError, coordinatorNotAvailable},
	errcode.WriteFailed:   {kafkaStorageError, coordinatorNotAvailable},
	errcode.SyncFailed:    {kafkaStorageError, coordinatorNotAvailable},
	errcode.Damaged:       {corruptMessage, corruptMessage},
	errcode.Fenced:        {group: rebalanceInProgress},
	errcode.MemberDropped: {group: unknownMemberID},
	errcode.GroupDeleted:  {group: unknownMemberID},
	errcode.WrongKind:     {group: inconsistentGroupProtocol},
	errcode.Unavailable:   {notLeaderOrFollower, coordinatorNotAvailable},
}

// refusal is an error for which the listener itself has chosen Kafka's code.
type refusal struct {
	code    int16
	message string
}

func refuse(code int16, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }

// kind is the nearest of Weir's codes, for the count of errors.
func (r *refusal) kind() errcode.Code {
	switch r.code {
	case corruptMessage, invalidRecord:
		return errcode.Malformed
	case unknownTopicOrPartition:
		return errcode.UnknownTopic
	case offsetOutOfRange:
		return errcode.OutOfRange
	case messageTooLarge:
		return errcode.Limit
	case clusterAuthorizationFailed:
		return errcode.Forbidden
	case illegalGeneration, fencedInstanceID:
		return errcode.Fenced
	case unsupportedForMessageFormat, unsupportedCompressionType, inconsistentGroupProtocol, transactionalIDAuthorizationFailed:
		return errcode.Unsupported
	}
	return errcode.Invalid
}

var errNoTransactions = refuse(transactionalIDAuthorizationFailed, "transactions are not supported by Weir: remove transactional.id")

// checkCouldExist is for the requests to which Kafka answers that a topic with an illegal name is unknown.
func checkCouldExist(topic string) error {
	if err := settings.CheckTopicName(topic); err != nil {
		return refuse(unknownTopicOrPartition, "%v", err)
	}
	return nil
}

func (c *conn) topicCode(err error) int16 { return c.report(c.name, err, false) }
func (c *conn) groupCode(err error) int16 { return c.report(c.name, err, true) }

// complaint is what a connection logs only once, since clients retry without end.
type complaint struct {
	request string
	code    int16
}

// report returns Kafka's code for err, and counts and logs it.
func (c *conn) report(request string, err error, aboutGroup bool) int16 {
	if err == nil {
		return 0
	}
	c.Doubt() // the next leader may have the topic, or the offset
	code, kind := classify(err, aboutGroup)
	c.noteRefusal(request, err, code, kind)
	return code
}

// classify returns Kafka's code and Weir's for an error that is not nil.
func classify(err error, aboutGroup bool) (code int16, kind errcode.Code) {
	kind = errcode.From(err).Code
	if errors.Is(err, context.Canceled) {
		kind = errcode.Unavailable
	}
	code = codes[kind].topic
	if aboutGroup {
		code = codes[kind].group
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		code, kind = r.code, r.kind()
	} else if code == 0 {
		code = unknownServerError
	}
	return code, kind
}

// noteRefusal counts and logs an error. Most replies have no room for a message,
// so the log is where a person finds the cause.
func (c *conn) noteRefusal(request string, err error, code int16, kind errcode.Code) {
	c.Listeners.OnError("kafka_"+request, kind)

	level := slog.LevelWarn
	switch kind {
	case errcode.UnknownTopic, errcode.TopicExists, errcode.MemberDropped, errcode.Fenced, errcode.Unavailable:
		level = slog.LevelDebug // part of a client's ordinary life
	default:
	}
	if what := (complaint{request, code}); !c.logged[what] {
		if c.logged == nil {
			c.logged = map[complaint]bool{}
		}
		c.logged[what] = true
		c.Listeners.Logger.Log(c.Context(), level, "refused a Kafka request", "client", c.RemoteAddr(), "request", request, "code", code, "error", err)
	}
}

// message is err for the replies that have room for one.
func message(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}
