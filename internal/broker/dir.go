package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// The data directory:
//
//	format                     its version
//	lock
//	reserve                    space kept for commits on a full disk
//	__offsets/                 a partition
//	topics/ID-NAME.topic/      ID is 16 hex digits, so no two topics can share
//	    settings               files, even where case is folded
//	    0/ 1/ ...              its partitions
//
// A topic is made as .new and deleted as .gone. Either takes effect in one
// rename, and opening removes what a crash left under those names.
const (
	FormatName   = "format"
	LockName     = "lock"
	OffsetsName  = "__offsets"
	TopicsName   = "topics"
	SettingsName = "settings"
	reserveName  = "reserve"

	TopicSuffix = ".topic"
	goneSuffix  = ".gone"

	formatMagic   = "WEIR"
	settingsMagic = "WTOP"
)

// FormatFile is the contents of the file that gives the directory's version.
func FormatFile() []byte { return envelope.Seal(formatMagic, nil) }

// CheckFormat reads that file. It may be fs.ErrNotExist, envelope.ErrDamaged or envelope.ErrNewer.
func CheckFormat(fsys vfs.FS, dir string) error {
	data, err := vfs.ReadFile(fsys, filepath.Join(dir, FormatName))
	if err == nil {
		_, err = envelope.Open(formatMagic, data)
	}
	return err
}

// HoldsLogs recognises a data directory that has lost its format file.
func HoldsLogs(fsys vfs.FS, dir string) bool {
	names, _ := fsys.List(dir) // with an error there are none
	topics, _ := fsys.List(filepath.Join(dir, TopicsName))
	return slices.Contains(names, OffsetsName) || slices.ContainsFunc(topics, func(entry string) bool {
		_, _, _, ok := ParseTopicDir(entry)
		return ok
	})
}

// checkOurs keeps a mistyped path from costing someone a file of a name that Weir uses.
func checkOurs(fsys vfs.FS, dir string) error {
	switch err := CheckFormat(fsys, dir); {
	case errors.Is(err, envelope.ErrNewer):
		return fmt.Errorf("data directory %s was %w", dir, err)
	case err == nil, errors.Is(err, fs.ErrPermission), HoldsLogs(fsys, dir):
		return nil
	}
	names, _ := fsys.List(dir) // it may not exist yet, and the lock meets any other error
	for _, name := range []string{FormatName, TopicsName, reserveName} {
		if slices.Contains(names, name) && !slices.Contains(names, RestoringName) {
			return fmt.Errorf("%s is not Weir's, and Weir needs that name: give it a data directory of its own", filepath.Join(dir, name))
		}
	}
	return nil
}

func lockDir(fsys vfs.FS, dir string) (io.Closer, error) {
	if dir == "" {
		return nil, errors.New("no data directory was given")
	}
	if err := checkOurs(fsys, dir); err != nil {
		return nil, err
	}
	err := vfs.MkdirAll(fsys, filepath.Clean(dir))
	var lock io.Closer
	if err == nil {
		lock, err = fsys.Lock(filepath.Join(dir, LockName))
	}
	switch {
	case errors.Is(err, vfs.ErrLocked):
		return nil, fmt.Errorf("data directory %s is %w: stop that broker, or choose another directory", dir, err)
	case err != nil:
		return nil, fmt.Errorf("cannot use %s as the data directory: %w", dir, err)
	}
	return lock, nil
}

func (b *Broker) path(names ...string) string {
	return filepath.Join(b.cfg.Dir, filepath.Join(names...))
}

// prepareDir makes what a new directory lacks. The topics directory comes last,
// so once that exists, anything else that is missing is damage.
func (b *Broker) prepareDir() error {
	fsys := b.cfg.FS
	names, err := fsys.List(b.cfg.Dir)
	if err != nil {
		return err
	}
	if slices.Contains(names, RestoringName) {
		return ErrRestoring
	}
	if err := fsys.SyncDir(b.cfg.Dir); err != nil {
		return err
	}
	fresh := !slices.Contains(names, TopicsName)
	switch err = CheckFormat(fsys, b.cfg.Dir); {
	case fresh && errors.Is(err, fs.ErrNotExist):
		err = vfs.Replace(fsys, b.path(FormatName), FormatFile())
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, envelope.ErrDamaged):
		// Every other file carries its own version, so it is safe to go on.
		err = nil
		b.report(commitlog.Damage{File: b.path(FormatName), What: "it is bad or missing"})
	}
	if err == nil && fresh && !slices.Contains(names, OffsetsName) {
		temp := b.path(OffsetsName + vfs.TempSuffix)
		if err = b.createPartition(temp); err == nil {
			err = vfs.Publish(fsys, temp, b.path(OffsetsName))
		}
	}
	if err != nil || !fresh {
		return err
	}
	// Commits prove that there were topics. To start without them would discard
	// those commits, when perhaps the topics are only not mounted.
	if c, err := commitlog.ReadCheckpoint(fsys, b.path(OffsetsName)); err == nil && c.Synced.Offset > 0 {
		return fmt.Errorf("damaged: %s is gone: put it back, or make it again, empty, to start with no topics", b.path(TopicsName))
	}
	return vfs.MkdirAll(fsys, b.path(TopicsName))
}

func (b *Broker) report(d commitlog.Damage) {
	b.cfg.Logger.Error(d.Error())
	b.damage = append(b.damage, d)
}

// createPartition makes a partition where only a crash can have left anything.
func (b *Broker) createPartition(dir string) error {
	if err := b.cfg.FS.RemoveAll(dir); err != nil {
		return err
	}
	return commitlog.Create(b.cfg.FS, dir)
}

// TopicDirName names a topic's directory, but for its suffix.
func TopicDirName(id uint64, name string) string { return fmt.Sprintf("%016x-%s", id, name) }

// ParseTopicDir undoes TopicDirName for an entry of the topics directory.
func ParseTopicDir(entry string) (id uint64, name, suffix string, ok bool) {
	suffix = filepath.Ext(entry)
	hex, name, _ := strings.Cut(strings.TrimSuffix(entry, suffix), "-")
	id, err := strconv.ParseUint(hex, 16, 64)
	return id, name, suffix, err == nil && len(hex) == 16 && settings.CheckTopicName(name) == nil
}

// SettingsFile is the contents of a topic's settings file: an envelope around JSON.
func SettingsFile(s settings.Topic) []byte {
	var fields []string
	for _, v := range s.Values() {
		fields = append(fields, fmt.Sprintf("%q:%d", v.Name, v.Value))
	}
	return envelope.Seal(settingsMagic, []byte("{"+strings.Join(fields, ",")+"}"))
}

// ReadSettings reads the settings in a topic's directory.
func ReadSettings(fsys vfs.FS, dir string) (s settings.Topic, err error) {
	data, err := vfs.ReadFile(fsys, filepath.Join(dir, SettingsName))
	if err == nil {
		data, err = envelope.Open(settingsMagic, data)
	}
	var fields map[string]int64
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	s = settings.Default()
	for name, value := range fields {
		if err == nil {
			s, err = s.With(settings.Value{Name: name, Value: value})
		}
	}
	return s, err
}
