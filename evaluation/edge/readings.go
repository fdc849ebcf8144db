package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir"
)

// A corpus is the records that a measurement sends. One that needs more goes round again.
type corpus []weir.Record

// A device's values drift from one reading to the next, with noise in their last digits.
type device struct {
	sequence                                 int
	temperature, humidity, pressure, battery float64
}

// newReadings returns n JSON readings of about 160 bytes, from 200 devices that each report about every 10 s.
// They are the same in every run.
func newReadings(n int) corpus {
	const form = `{"device":"sensor-%04d","time":"%s","seq":%d,"temperature":%.2f,"humidity":%.1f,"pressure":%.1f,"battery":%.2f,"rssi":%d,"status":"%s"}`
	rng := rand.New(rand.NewPCG(1, 1))
	devices := make([]device, 200)
	for i := range devices {
		devices[i] = device{rng.IntN(90_000), 15 + 10*rng.Float64(), 35 + 30*rng.Float64(), 1005 + 15*rng.Float64(), 3.3 + 0.8*rng.Float64()}
	}
	now := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	readings := make(corpus, n)
	for i := range readings {
		number := i % len(devices)
		d := &devices[number]
		d.sequence++
		d.temperature += 0.03 * rng.NormFloat64()
		d.humidity += 0.1 * rng.NormFloat64()
		d.pressure += 0.03 * rng.NormFloat64()
		d.battery -= 0.00001
		now = now.Add(time.Duration(rng.IntN(100)) * time.Millisecond)
		status := "ok"
		if rng.IntN(100) == 0 {
			status = "degraded"
		}
		signal := -50 - number%40 - rng.IntN(4)
		stamp := now.Format("2006-01-02T15:04:05.000Z")
		readings[i].Value = fmt.Appendf(nil, form, number, stamp, d.sequence, d.temperature, d.humidity, d.pressure, d.battery, signal, status)
	}
	return readings
}

// padded returns the first n records, each repeated until its value has that size.
func (c corpus) padded(n, size int) corpus {
	larger := make(corpus, n)
	for i := range larger {
		value := c[i].Value
		larger[i].Value = bytes.Repeat(value, size/len(value)+1)[:size]
	}
	return larger
}

// A digest sums up some values, in whatever order they come.
type digest struct {
	records, bytes int
	checksums      uint64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) add(value []byte) {
	d.records++
	d.bytes += len(value)
	d.checksums += uint64(crc32.Checksum(value, castagnoli))
}

// digest is that of the records numbered from first to end-1.
func (c corpus) digest(first, end int) (d digest) {
	for i := first; i < end; i++ {
		d.add(c[i%len(c)].Value)
	}
	return d
}
