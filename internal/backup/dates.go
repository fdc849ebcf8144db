package backup

import (
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// datesPerEntry keeps an entry below smallEntry.
const datesPerEntry = 1000

// writeDates saves the true dates of records that a wrong clock has stamped. Without
// them, a restored broker would expire those records early. Most brokers have none.
func writeDates(a *archiveWriter, dates *datadir.Dates) error {
	if dates.Behind {
		if err := a.add(datadir.DatesName, (&datadir.Dates{Behind: true}).File()); err != nil {
			return err
		}
	}
	for _, id := range dates.IDs() {
		for chunk := range slices.Chunk(dates.Logs[id], datesPerEntry) {
			part := datadir.Dates{Logs: map[commitlog.LogID][]commitlog.Dated{id: chunk}}
			if err := a.add(datadir.DatesName, part.File()); err != nil {
				return err
			}
		}
	}
	return nil
}

// restoreDates makes the file of dates, with the topics' new identities, if the archive has any.
func (r *restorer) restoreDates() error {
	if r.archive.name != datadir.DatesName {
		return nil
	}
	dates := datadir.NewDates()
	for r.archive.name == datadir.DatesName {
		if err := r.advance(r.readDates(dates)); err != nil {
			return err
		}
	}
	return datadir.WriteDates(r.fsys, r.dir, dates)
}

// readDates adds the present entry to dates.
func (r *restorer) readDates(dates *datadir.Dates) error {
	data, err := r.archive.small()
	if err != nil {
		return err
	}
	part, err := datadir.DecodeDates(data)
	if err != nil {
		return err
	}
	dates.Behind = dates.Behind || part.Behind
	for id, dated := range part.Logs {
		id.Topic = r.newID(id.Topic)
		dates.Logs[id] = append(dates.Logs[id], dated...)
	}
	return nil
}
