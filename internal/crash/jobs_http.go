package crash

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/weirmq/weir/internal/crash/jobcheck"
)

// An httpLease is a lease that runs out by time.
type httpLease struct {
	jobcheck.Lease
	name string
	fate fate
}

// post returns the body of a success, or reports that the lease in the path has ended.
func (c *jobClients) post(path string) (body []byte, ended bool, err error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://"+c.web.addr()+"/v1/"+path, nil)
	if err != nil {
		return nil, false, err
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, false, err
	}
	body, err = io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil {
		return nil, false, err
	}
	switch reply.StatusCode {
	case http.StatusOK, http.StatusNoContent:
		return body, false, nil
	case http.StatusConflict:
		return nil, true, nil
	}
	return nil, false, fmt.Errorf("POST %s: %s: %s", path, reply.Status, body)
}

// lease takes leases that last longer than any run. Each request is a worker of its own.
func (c *jobClients) lease(limit int, wait time.Duration) (leases []httpLease, err error) {
	body, _, err := c.post(fmt.Sprintf("groups/%s/leases?topic=%s&duration=1h&limit=%d&wait=%v", jobGroup, jobTopic, limit, wait))
	if err != nil {
		return nil, err
	}
	worker := c.ledger.NewWorker()
	for text := range bytes.Lines(body) {
		var line struct {
			jobcheck.Place
			Key, Value, Lease string
			Attempt           int
		}
		if err := json.Unmarshal(text, &line); err != nil {
			return nil, err
		}
		r := jobcheck.Record{Place: line.Place, Key: []byte(line.Key), Value: []byte(line.Value), Seen: time.Now().UnixMilli()}
		l := httpLease{jobcheck.Lease{Place: r.Place, Worker: worker, Attempt: line.Attempt}, line.Lease, fateOf(jobcheck.IDOf(r.Value), line.Attempt)}
		c.ledger.Delivered(l.Lease, r)
		leases = append(leases, l)
		c.run.ended = []string{l.name} // it will have ended by the next start
	}
	return leases, nil
}

// workOverHTTP runs the jobs of one request in turn.
func (c *jobClients) workOverHTTP(leases []httpLease) error {
	for i, l := range leases {
		action := "fail"
		switch l.fate {
		case killsWorker:
			return c.abandon(leases[i:])
		case succeeds:
			action = "ack"
		case failsUntil:
			action = "fail?retry_after=5ms"
		case failsForGood:
			action = "fail?permanent=true"
		case fails, meetsOutage: // HTTP has no word for an outage
			l.fate = fails
		}
		c.ledger.Answering(l.Lease, l.fate.outcome())
		_, ended, err := c.post("leases/" + l.name + "/" + action)
		switch {
		case err != nil:
			return err
		case ended:
			c.ledger.Violate(jobcheck.OneHolder, "%v was taken from the worker that held it", l.Place)
		default:
			c.ledger.Confirmed(l.Lease, l.fate.outcome())
		}
	}
	return nil
}

// abandon lets one worker's leases run out at once, and then answers under one of them.
func (c *jobClients) abandon(leases []httpLease) error {
	c.ledger.Losing(leases[0].Worker)
	for _, l := range leases {
		if _, _, err := c.post("leases/" + l.name + "/extend?duration=1ms"); err != nil {
			return err
		}
	}
	time.Sleep(2 * time.Millisecond)
	return c.answerLate(leases[0].name)
}

// answerLate answers under a lease that has ended.
func (c *jobClients) answerLate(name string) error {
	_, ended, err := c.post("leases/" + name + "/fail")
	if err == nil && !ended {
		c.ledger.Violate(jobcheck.OneHolder, "an answer was accepted under lease %s, which had ended", name)
	}
	return err
}
