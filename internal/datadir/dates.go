package datadir

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

const (
	// DatesName is the file that holds Dates. It is made when the clock is first found to be wrong.
	DatesName  = "dates"
	datesMagic = "WDAT"
	datedInts  = 5 // topic, partition, from, to, date
)

// Dates corrects the ages of records whose stamps are wrong.
type Dates struct {
	// Behind says that the clock is known to be behind. Each partition's list then ends with its
	// undated records, and in a partition with no list every record is undated.
	Behind bool
	Logs   map[commitlog.LogID][]commitlog.Dated
}

// NewDates returns Dates that say that every stamp may be trusted.
func NewDates() *Dates { return &Dates{Logs: map[commitlog.LogID][]commitlog.Dated{}} }

// Of returns one partition's dates.
func (d *Dates) Of(id commitlog.LogID) []commitlog.Dated {
	if dates := d.Logs[id]; len(dates) > 0 || !d.Behind {
		return dates
	}
	return []commitlog.Dated{{To: commitlog.NoLimit, Date: commitlog.UnknownDate}}
}

// IDs lists the partitions that have dates, in order.
func (d *Dates) IDs() []commitlog.LogID {
	return slices.SortedFunc(maps.Keys(d.Logs), commitlog.LogID.Compare)
}

// File is the contents of the file.
func (d *Dates) File() []byte {
	ints := []int64{0}
	if d.Behind {
		ints[0] = 1
	}
	for _, id := range d.IDs() {
		for _, dated := range d.Logs[id] {
			ints = append(ints, int64(id.Topic), int64(id.Partition), dated.From, dated.To, dated.Date)
		}
	}
	return envelope.SealInts(datesMagic, ints...)
}

// WriteDates replaces the file, durably.
func WriteDates(fsys vfs.FS, dir string, d *Dates) error {
	return vfs.Replace(fsys, filepath.Join(dir, DatesName), d.File())
}

// ReadDates reads the file, if there is one. For a bad file it returns envelope.ErrDamaged.
func ReadDates(fsys vfs.FS, dir string) (*Dates, error) {
	file, err := vfs.ReadFile(fsys, filepath.Join(dir, DatesName))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return NewDates(), nil
	case err != nil && !errors.Is(err, vfs.ErrUnreadable): // an unreadable file fails the checksum below
		return nil, err
	}
	return DecodeDates(file)
}

// DecodeDates undoes File.
func DecodeDates(file []byte) (*Dates, error) {
	ints, err := envelope.OpenInts(datesMagic, file, 1)
	if err != nil {
		return nil, err
	}
	if (len(ints)-1)%datedInts != 0 {
		return nil, envelope.ErrDamaged
	}
	d := NewDates()
	d.Behind = ints[0] != 0
	for f := range slices.Chunk(ints[1:], datedInts) {
		id := commitlog.LogID{Topic: uint64(f[0]), Partition: int32(f[1])}
		d.Logs[id] = append(d.Logs[id], commitlog.Dated{From: f[2], To: f[3], Date: f[4]})
	}
	return d, nil
}
