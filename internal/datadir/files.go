package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// The directory's two kinds of small file. Each is an envelope.
const (
	formatMagic   = "WEIR"
	settingsMagic = "WTOP"
)

// readSmallFile reads a file, and reports an unreadable sector as damage.
func readSmallFile(fsys vfs.FS, path string) ([]byte, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, vfs.ErrUnreadable) {
		return nil, unreadable{err}
	}
	return data, err
}

type unreadable struct{ error }

func (e unreadable) Unwrap() []error { return []error{e.error, envelope.ErrDamaged} }

// FormatFile is the contents of the file that gives the directory's version.
func FormatFile() []byte { return envelope.Seal(formatMagic, nil) }

// ReadFormat returns the version in the format file. Its error may be fs.ErrNotExist,
// envelope.ErrDamaged or envelope.ErrNewer.
func ReadFormat(fsys vfs.FS, dir string) (version int, err error) {
	data, err := readSmallFile(fsys, filepath.Join(dir, FormatName))
	if err != nil {
		return 0, err
	}
	if _, err := envelope.Open(formatMagic, data); err != nil {
		return 0, err
	}
	return envelope.VersionOf(data), nil
}

// CheckFormat is ReadFormat, for a caller that needs only the error.
func CheckFormat(fsys vfs.FS, dir string) error {
	_, err := ReadFormat(fsys, dir)
	return err
}

// SettingsFile is the contents of a topic's settings file: an envelope around JSON.
func SettingsFile(s settings.Topic) []byte { return envelope.Seal(settingsMagic, EncodeSettings(s)) }

// EncodeSettings gives a topic's settings as a JSON object of integers.
func EncodeSettings(s settings.Topic) []byte {
	var fields []string
	for _, v := range s.Values() {
		fields = append(fields, fmt.Sprintf("%q:%d", v.Name, v.Value))
	}
	return []byte("{" + strings.Join(fields, ",") + "}")
}

// DecodeSettings undoes EncodeSettings.
func DecodeSettings(data []byte) (settings.Topic, error) {
	var fields map[string]int64
	s, err := settings.Default(), json.Unmarshal(data, &fields)
	for name, value := range fields {
		if err == nil {
			s, err = s.With(settings.Value{Name: name, Value: value})
		}
	}
	return s, err
}

// ReadSettings reads the settings in a topic's directory.
func ReadSettings(fsys vfs.FS, dir string) (settings.Topic, error) {
	data, err := readSmallFile(fsys, filepath.Join(dir, SettingsName))
	if err == nil {
		data, err = envelope.Open(settingsMagic, data)
	}
	if err != nil {
		return settings.Default(), err
	}
	return DecodeSettings(data)
}

// WriteSettings durably replaces the settings in a topic's directory.
func WriteSettings(fsys vfs.FS, dir string, s settings.Topic) error {
	return vfs.Replace(fsys, filepath.Join(dir, SettingsName), SettingsFile(s))
}
