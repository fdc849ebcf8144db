package cluster

import (
	"context"
	"errors"
	"io"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
)

// On a link for pulling, each request is answered before the next is sent.
//
//	request   u64 topic, i32 partition, i64 offset, u64 index
//	answer    u8 verdict, i64 start, i64 time; then a frame of batches
const (
	requestBytes = 28
	answerHeader = 17
)

func appendRequest(buf []byte, r node.Request) []byte {
	buf = be.AppendUint32(be.AppendUint64(buf, r.Log.Topic), uint32(r.Log.Partition))
	return be.AppendUint64(be.AppendUint64(buf, uint64(r.Offset)), r.Index)
}

func decodeRequest(b [requestBytes]byte) node.Request {
	id := commitlog.LogID{Topic: be.Uint64(b[:]), Partition: int32(be.Uint32(b[8:]))}
	return node.Request{Log: id, Offset: int64(be.Uint64(b[12:])), Index: be.Uint64(b[20:])}
}

func writeAnswer(w io.Writer, verdict node.Verdict, x commitlog.Extract) error {
	head := be.AppendUint64(be.AppendUint64([]byte{byte(verdict)}, uint64(x.Start)), uint64(x.Time))
	if _, err := w.Write(be.AppendUint32(head, uint32(len(x.Batches)))); err != nil {
		return err
	}
	_, err := w.Write(x.Batches)
	return err
}

func readAnswer(r io.Reader, buf []byte) (verdict node.Verdict, x commitlog.Extract, err error) {
	var head [answerHeader]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, x, err
	}
	x.Start, x.Time = int64(be.Uint64(head[1:])), int64(be.Uint64(head[9:]))
	x.Batches, err = readFrame(r, frameBytes, buf)
	return node.Verdict(head[0]), x, err
}

// servePull answers a peer's requests until it hangs up.
func (m *Member) servePull(l *link) error {
	err := errors.Join(writeJSON(l, welcome{}), l.bePatient()) // the peer may be waiting for its own disk
	var request [requestBytes]byte
	for buf := []byte(nil); err == nil; {
		if _, err = io.ReadFull(l, request[:]); err == nil {
			verdict, x := m.node.Answer(decodeRequest(request), buf)
			buf, err = x.Batches, writeAnswer(l, verdict, x)
		}
	}
	return err
}

// A puller asks peers for records, over links that it keeps until close. One goroutine uses it.
type puller struct {
	m     *Member
	ctx   context.Context
	links map[uint64]*link
}

func (m *Member) newPuller(ctx context.Context) *puller {
	return &puller{m: m, ctx: ctx, links: map[uint64]*link{}}
}

// ask is a node.Ask.
func (p *puller) ask(id uint64, r node.Request, buf []byte) (verdict node.Verdict, x commitlog.Extract, err error) {
	l := p.links[id]
	if l == nil {
		if l, _, err = p.m.open(p.ctx, id, greeting{For: forPull}); err != nil {
			return 0, x, err
		}
		p.links[id] = l
	}
	defer context.AfterFunc(p.ctx, l.hangUp)()
	if _, err = l.Write(appendRequest(nil, r)); err == nil {
		verdict, x, err = readAnswer(l, buf)
	}
	if err != nil {
		l.hangUp()
		delete(p.links, id)
	}
	return verdict, x, err
}

func (p *puller) close() {
	for id, l := range p.links {
		l.hangUp()
		delete(p.links, id)
	}
}
