package record

import "testing"

func TestMurmur2AgreesWithKafka(t *testing.T) {
	for key, want := range map[string]int32{
		"21": -973932308, "foobar": -790332482, "abc": 479470107,
		"a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
	} {
		if got := int32(murmur2([]byte(key))); got != want {
			t.Errorf("murmur2(%q) = %d, want %d", key, got, want)
		}
		if got, want := KeyPartition([]byte(key), 12), int(want&0x7fffffff)%12; got != want {
			t.Errorf("key %q goes to partition %d of 12, want %d", key, got, want)
		}
	}
}
