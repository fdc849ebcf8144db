package cli

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/weirmq/weir"
)

var sampleArchive = []byte(strings.Repeat("a reading of 21.5 degrees\n", 100))

func compressSample(t testing.TB, name string) []byte {
	var file bytes.Buffer
	err := writeCompressed(name, &file, func(w io.Writer) error {
		_, err := w.Write(sampleArchive)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// inflateSome reads at most a megabyte of the archive in a file.
func inflateSome(file []byte) ([]byte, error) {
	archive, err := inflate(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(archive, 1<<20))
	return data, closeAfter(archive, err)
}

func TestAnArchiveIsCompressedAsItsNameSays(t *testing.T) {
	for name, magic := range map[string]string{
		"weir.tar": "a reading", "gz": "a reading", "weir.tar.gz": gzipMagic, "weir.tgz": gzipMagic, "WEIR.GZ": gzipMagic, "weir.zst": zstdMagic,
	} {
		file := compressSample(t, name)
		if !bytes.HasPrefix(file, []byte(magic)) {
			t.Errorf("%s begins with %.8q, want %q", name, file, magic)
		}
		got, err := inflateSome(file)
		if err != nil || !bytes.Equal(got, sampleArchive) {
			t.Errorf("%s came back as %d bytes: %v", name, len(got), err)
		}
	}
}

func TestEveryCutAndFlipOfACompressedFileIsNamed(t *testing.T) {
	for _, name := range []string{"weir.gz", "weir.zst"} {
		file := compressSample(t, name)
		for at := len(zstdMagic); at < len(file); at++ {
			_, err := inflateSome(file[:at])
			if err == nil || !strings.Contains(err.Error(), "cut short") {
				t.Errorf("%s cut to %d of %d bytes: %v", name, at, len(file), err)
			}

			flipped := bytes.Clone(file)
			flipped[at] ^= 0xff
			got, err := inflateSome(flipped)
			harmless := err == nil && bytes.Equal(got, sampleArchive) // gzip's header has a date, for one
			named := err != nil && (strings.Contains(err.Error(), "damaged") || strings.Contains(err.Error(), "cut short"))
			if !harmless && !named {
				t.Errorf("%s with byte %d flipped: %v", name, at, err)
			}
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

// The compressor's last write comes after the broker's last word.
func TestAFailedLastWriteIsNotTakenForTheBrokersDamage(t *testing.T) {
	for _, name := range []string{"weir.gz", "weir.zst"} {
		err := writeCompressed(name, fullDisk{}, func(w io.Writer) error {
			_, _ = w.Write(sampleArchive) // Close reports the failure again
			return weir.ErrDamaged
		})
		if err == nil || errors.Is(err, weir.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzInflate(f *testing.F) {
	for _, name := range []string{"weir.tar", "weir.gz", "weir.zst"} {
		f.Add(compressSample(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		_, err := inflateSome(file)
		if err != nil && !strings.Contains(err.Error(), " data is ") {
			t.Errorf("the error names no cause: %v", err)
		}
	})
}
