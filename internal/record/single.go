package record

// Encode appends one record to buf, in the bytes that a batch would hold it in.
func Encode(buf []byte, r *Record) []byte { return Batch(buf).Append(r) }

// Decode undoes Encode. The record's bytes are data's own, and rec.Headers is reused.
func Decode(data []byte, rec *Record) error {
	r := Reader{data: data, left: 1}
	if r.Next(rec) && len(r.data) > 0 {
		return malformed("%d bytes follow a record", len(r.data))
	}
	return r.Err()
}
