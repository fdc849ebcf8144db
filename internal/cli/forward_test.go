package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/test/testport"
)

// An uplink is two brokers, and forwarders of the topic "readings" between them.
type uplink struct {
	t            *testing.T
	edge, centre *site
	from, to     *weir.Client
}

// newUplink gives the edge count records of size bytes, which begin with their numbers.
func newUplink(t *testing.T, count, size int) *uplink {
	u := &uplink{t: t, edge: newSite(t), centre: newSite(t)}
	dial := func(s *site) *weir.Client {
		c, err := weir.Dial(t.Context(), s.broker.addr)
		check(t, err)
		t.Cleanup(func() { check(t, c.Close()) })
		_, err = c.CreateTopic(t.Context(), "readings")
		check(t, err)
		return c
	}
	u.from = dial(u.edge)
	u.to = dial(u.centre)
	padding := strings.Repeat(".", size)
	for i := range count {
		check(t, u.from.ProduceAsync(t.Context(), "readings", nil, weir.Record{Value: fmt.Append(nil, i, " ", padding)}))
	}
	check(t, u.from.Flush(t.Context()))
	return u
}

func (u *uplink) forward(flags ...string) *process {
	return u.edge.start(nil, nil, append([]string{"forward", "readings", "-g", "up", "--to", u.centre.broker.addr}, flags...)...)
}

func (u *uplink) stored() int64 {
	_, partitions, err := u.to.DescribeTopic(u.t.Context(), "readings")
	check(u.t, err)
	return partitions[0].End
}

func (u *uplink) committed() int64 {
	group, err := u.from.DescribeGroup(u.t.Context(), "up")
	check(u.t, err)
	return group.Partitions[0].Committed
}

func TestForwardRepeatsOnlyAfterACrash(t *testing.T) {
	const count, size = 40_000, 1000
	u := newUplink(t, count, size)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGKILL} {
		before := u.stored()
		p := u.forward()
		await(t, "records", func() bool { return u.stored() > before || before == count })
		if before == count { // it is too quick to interrupt, but must at least have begun
			await(t, "the forwarder", func() bool { return p.stderr.String() != "" })
		}
		check(t, p.cmd.Process.Signal(signal))
		if err := p.wait(); signal != syscall.SIGKILL && (err != nil || u.committed() != u.stored()) {
			t.Fatalf("after %v, %d records are stored and %d committed: %v", signal, u.stored(), u.committed(), err)
		}
	}
	check(t, u.forward("-e").wait())

	next := 0
	for m, err := range u.to.Read(t.Context(), "readings", weir.UntilEnd()) {
		check(t, err)
		text, _, _ := strings.Cut(string(m.Value), " ")
		number, err := strconv.Atoi(text)
		check(t, err)
		if number > next {
			t.Fatalf("record %d came before record %d", number, next)
		}
		next = max(next, number+1)
	}
	const inFlight = 5 << 20
	if repeated := u.stored() - count; next != count || repeated*size > inFlight {
		t.Fatalf("%d records arrived, and %d were repeated", next, repeated)
	}
}

// The destination takes the source's token and has the source's certificate, so any leak would succeed.
func TestForwardKeepsTheSourcesSettingsFromTheDestination(t *testing.T) {
	needUnix(t)
	dir := t.TempDir()
	cert, key, tokens := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "tokens")
	accesstest.WriteCertificate(t, cert, key)
	secret, err := access.Create(tokens, access.Token{Name: "both", Rights: access.Admin | access.Produce | access.Consume})
	check(t, err)
	secretFile := filepath.Join(dir, "secret")
	check(t, os.WriteFile(secretFile, []byte(secret+"\n"), 0o600))
	b, err := startBroker(dir, testport.Next(), "--tls-cert", cert, "--tls-key", key, "--tokens", tokens)
	check(t, err)
	t.Cleanup(b.kill)
	run := func(args ...string) (string, error) {
		cmd := exec.Command("weir", args...)
		cmd.Env = append(os.Environ(), "WEIR_BROKER="+b.addr, "WEIR_TOKEN="+secret, "WEIR_TLS_CA="+cert)
		p, err := startProcess(cmd)
		check(t, err)
		err = p.wait()
		return p.stderr.String(), err
	}
	_, err = run("topic", "create", "readings")
	check(t, err)

	forward := []string{"forward", "readings", "-g", "up", "--to", b.addr, "--prefix", "copy.", "-e"}
	for want, flags := range map[string][]string{
		"the destination: .*--to-token-file": {"--to-tls-ca", cert},
		"the destination: .*--to-tls":        {"--to-token-file", secretFile},
		"(?s)cannot be trusted.*--to-tls-ca": {"--to-token-file", secretFile, "--to-tls"},
	} {
		if said, err := run(slices.Concat(forward, flags)...); err == nil || !regexp.MustCompile(want).MatchString(said) {
			t.Errorf("with %v it ended with %v, and said %q", flags, err, said)
		}
	}
	_, err = run(append(forward, "--to-tls-ca", cert, "--to-token-file", secretFile)...)
	check(t, err)
}
