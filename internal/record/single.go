package record

// Encode appends one record to buf, encoded as it would be in a batch.
func Encode(buf []byte, r *Record) []byte { return Batch(buf).Append(r) }

// Decode undoes Encode. The record points into data, and rec.Headers is reused.
func Decode(data []byte, rec *Record) error {
	r := Reader{data: data, left: 1}
	if r.Next(rec) && len(r.data) > 0 {
		return malformed("%d bytes follow a record", len(r.data))
	}
	return r.Err()
}
