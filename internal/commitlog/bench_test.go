package commitlog

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// onDisk is a log on the real file system.
func onDisk(b *testing.B, durability int64) *Log {
	dir, s := filepath.Join(b.TempDir(), "0"), settings.Default()
	s.Durability = durability
	check(b, Create(vfs.OS, dir))
	check(b, CreateJournal(vfs.OS, dir+".journal"))
	l, err := openAlone(&Env{
		FS: vfs.OS, Logger: slog.Default(), Clock: SystemClock, UnsyncedBytes: 16 << 20,
		OnSync: func(time.Duration) {}, OnFail: func(err error) { b.Error(err) },
	}, dir, s)
	check(b, err)
	b.Cleanup(func() { check(b, closeAlone(l)) })
	return l
}

func BenchmarkAppend(b *testing.B) {
	for _, mode := range []int64{settings.Sync, settings.Fast} {
		for _, size := range []int{1, 100} {
			b.Run(fmt.Sprintf("%s/16x%d", settings.DurabilityNames[mode], size), func(b *testing.B) {
				l, batch := onDisk(b, mode), batch(0, 0, 0, size)
				b.SetBytes(int64(len(batch)))
				b.ReportAllocs()
				b.SetParallelism(8)
				b.RunParallel(func(pb *testing.PB) {
					acked := make(chan error, 1)
					done := func(_ int64, err error) { acked <- err }
					for pb.Next() {
						l.Append(batch, NoOldest, done)
						if <-acked != nil {
							b.Error("not acknowledged")
						}
					}
				})
			})
		}
	}
}

func BenchmarkRead(b *testing.B) {
	r := &rig{Log: onDisk(b, settings.Sync), t: b}
	r.fill(1000, 100)
	b.SetBytes(1 << 20)
	b.ReportAllocs()
	var buf []byte
	for i := int64(0); b.Loop(); i++ {
		span, err := r.Read(i*10_000%80_000, 1<<20)
		check(b, err)
		buf, err = span.AppendTo(buf[:0])
		check(b, err)
		span.Close()
	}
}

// BenchmarkLoneProducer waits for each batch. With TMPDIR on tmpfs it shows what the log itself costs.
func BenchmarkLoneProducer(b *testing.B) {
	for _, size := range []int{100, 64 << 10} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			l, batch := onDisk(b, settings.Sync), record.Begin(nil).Append(&record.Record{Value: make([]byte, size)})
			batch.Seal(0, 0, 1)
			acked := make(chan error, 1)
			done := func(_ int64, err error) { acked <- err }
			b.ReportAllocs()
			for b.Loop() {
				l.Append(batch, NoOldest, done)
				check(b, <-acked)
			}
		})
	}
}

// BenchmarkWriteThenSync is the path of a queue's state: sixteen workers each append in
// fast mode, and then wait for the sync that they ask for.
func BenchmarkWriteThenSync(b *testing.B) {
	l, batch := onDisk(b, settings.Fast), batch(0, 0, 0, 1)
	b.ReportAllocs()
	b.SetParallelism(8)
	b.RunParallel(func(pb *testing.PB) {
		told := make(chan error, 1)
		done := func(_ int64, err error) { told <- err }
		for pb.Next() {
			l.Append(batch, NoOldest, done)
			written := <-told
			l.WhenSynced(done)
			if written != nil || <-told != nil {
				b.Error("not acknowledged")
			}
		}
	})
}
