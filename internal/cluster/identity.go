package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
)

// identity is the file that makes a directory a node's. Everything else about the cluster is in the journal.
type identity struct {
	ID        uint64    `json:"id"`
	Name      string    `json:"name"`
	Peer      string    `json:"peer"`
	Authority authority `json:"authority"`
	// Retired says why the node must never run under this id again.
	Retired string `json:"retired,omitempty"`
	Removed bool   `json:"removed,omitempty"`
	// Recovering is set from the beginning of a recovery until its end.
	Recovering bool `json:"recovering,omitempty"`
}

// An authority is a cluster's own certificate authority. Every node holds its key.
type authority struct {
	Certificate []byte `json:"certificate"` // DER
	Seed        []byte `json:"seed"`        // of its Ed25519 key
}

// The dates of every certificate. They are never checked, as a node's clock may be unset.
var (
	notBefore = time.Unix(0, 0)
	notAfter  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

func newAuthority() (authority, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return authority{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Weir cluster"}, NotBefore: notBefore, NotAfter: notAfter,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return authority{der, private.Seed()}, err
}

// A fingerprint identifies an authority, and so a cluster.
type fingerprint [sha256.Size]byte

func (a authority) fingerprint() fingerprint { return sha256.Sum256(a.Certificate) }

// String is the short form by which people and clients tell clusters apart.
func (f fingerprint) String() string { return hex.EncodeToString(f[:8]) }

func readIdentity(dir string) (id identity, err error) {
	data, err := datadir.ReadNode(vfs.OS, dir)
	if err == nil {
		err = json.Unmarshal(data, &id)
	}
	if errors.Is(err, envelope.ErrDamaged) {
		return id, fmt.Errorf("data directory %s: its file %q is damaged: if the cluster has other nodes, empty the directory and join again; "+
			"if not, remove that file and run `weir cluster init`", dir, datadir.NodeName)
	}
	if err != nil {
		return id, fmt.Errorf("data directory %s: its file %q: %w", dir, datadir.NodeName, err)
	}
	return id, nil
}

func (id identity) write(dir string) error {
	data, err := json.Marshal(id)
	if err != nil {
		return err
	}
	return datadir.WriteNode(vfs.OS, dir, data)
}

// ErrRetired matches the error of a node that may join again as a new one, and can do nothing else.
var ErrRetired = errors.New("start it with --join and --join-key-file, and it joins as a new node; if its cluster has no majority left, see `weir cluster recover`")

// refusal is why the node may not run, or nil.
func (id identity) refusal(dir string) error {
	switch {
	case id.Recovering:
		return fmt.Errorf("data directory %s: `weir cluster recover` did not finish there: run it again", dir)
	case id.Removed:
		return fmt.Errorf("%s: to use this machine again, empty the data directory %s and join as a new node", id.Retired, dir)
	case id.Retired != "":
		return fmt.Errorf("node %s can no longer vote under its id, because %s: %w", id.Name, id.Retired, ErrRetired)
	}
	return nil
}

// A JoinKey is all that a joiner needs: the fingerprint by which it knows the cluster, and the
// secret by which the cluster admits it.
type JoinKey struct {
	cluster fingerprint
	secret  string
}

const (
	joinKeyPrefix = "weir-join-"
	secretLength  = 26 // the least that rand.Text gives
)

func (k JoinKey) text() string { return fmt.Sprintf("%s%x-%s", joinKeyPrefix, k.cluster[:], k.secret) }

// ParseJoinKey reads a key as `weir cluster key` prints it. Its error does not quote the key.
func ParseJoinKey(text string) (JoinKey, error) {
	rest, isKey := strings.CutPrefix(strings.TrimSpace(text), joinKeyPrefix)
	digits, secret, _ := strings.Cut(rest, "-")
	sum, err := hex.DecodeString(digits)
	if !isKey || err != nil || len(sum) != sha256.Size || len(secret) < secretLength {
		return JoinKey{}, errors.New("it is not a join key, or is cut short: save the line that `weir cluster init` or `weir cluster key` prints")
	}
	return JoinKey{fingerprint(sum), secret}, nil
}

// CheckAddress refuses an address that other machines could not dial.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil || host == "" || number == 0 || net.ParseIP(host).IsUnspecified() || CheckName(address) != nil {
		return fmt.Errorf("%.200q is not an address that others can dial: write HOST:PORT, with this machine's own name or IP address", address)
	}
	return nil
}

// CheckName refuses a name that could not be typed as one word.
func CheckName(name string) error {
	unfit := func(r rune) bool {
		return !unicode.IsGraphic(r) || unicode.IsSpace(r) || r == ',' || r == unicode.ReplacementChar
	}
	if name == "" || len(name) > limits.NameBytes || strings.ContainsFunc(name, unfit) || name[0] == '-' {
		return fmt.Errorf("%.200q cannot be a node's name: use up to %d bytes, with no space or comma, and do not begin with a hyphen", name, limits.NameBytes)
	}
	return nil
}
