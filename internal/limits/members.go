package limits

// Subscriptions is how many topics the members of all groups may name between them.
// The broker keeps about 512 bytes for each, for as long as the member stays, so
// they may take as much memory again as max-buffer-bytes.
func (l Limits) Subscriptions() int { return max(l.BufferBytes/512, 4*l.Connections) }
