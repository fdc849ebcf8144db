package floor

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func TestFramesAreInTheFileWhenAnswered(t *testing.T) {
	for _, cfg := range []Config{{Sync: Shared}, {Sync: Each}, {Sync: Never}} {
		t.Run(string(cfg.Sync), func(t *testing.T) {
			cfg.Path = filepath.Join(t.TempDir(), "log")
			ln, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			served := make(chan error)
			go func() { served <- Serve(ln, cfg) }()
			conn, err := net.Dial("tcp", ln.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			for _, step := range [][2]string{{"one", "one"}, {"two", "onetwo"}, {"", ""}, {"three", "three"}} {
				if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(step[0]))), step[0]...)); err != nil {
					t.Fatal(err)
				}
				if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
					t.Fatal(err)
				}
				if got, err := os.ReadFile(cfg.Path); string(got) != step[1] {
					t.Fatalf("after %q the file holds %q (%v), want %q", step[0], got, err, step[1])
				}
			}
			if err := errors.Join(conn.Close(), ln.Close(), <-served); err != nil {
				t.Error(err)
			}
		})
	}
}
