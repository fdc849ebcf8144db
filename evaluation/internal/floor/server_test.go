package floor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func TestFramesAreInTheFileWhenAnswered(t *testing.T) {
	for _, cfg := range []Config{{Sync: Shared}, {Sync: Shared, Ahead: 4}, {Sync: Each}, {Sync: Never}} {
		t.Run(fmt.Sprint(cfg.Sync, cfg.Ahead), func(t *testing.T) {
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
			for _, step := range [][3]string{ // a frame, the file, and the file with zeros ahead
				{"one", "one", "one\x00\x00\x00\x00"},
				{"two", "onetwo", "onetwo\x00"},
				{"", "", ""},
				{"three", "three", "three\x00\x00\x00\x00"},
			} {
				if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(step[0]))), step[0]...)); err != nil {
					t.Fatal(err)
				}
				if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
					t.Fatal(err)
				}
				want := step[1]
				if cfg.Ahead > 0 {
					want = step[2]
				}
				if got, err := os.ReadFile(cfg.Path); string(got) != want {
					t.Fatalf("after %q the file holds %q (%v), want %q", step[0], got, err, want)
				}
			}
			if err := errors.Join(conn.Close(), ln.Close(), <-served); err != nil {
				t.Error(err)
			}
		})
	}
}
