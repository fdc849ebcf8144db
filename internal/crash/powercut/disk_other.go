//go:build !linux

package powercut

import "errors"

var errNotLinux = errors.New("power cuts need Linux")

// Disk exists only on Linux.
type Disk struct{}

// Available says why power cannot be cut here.
func (FileSystem) Available() error { return errNotLinux }

// New fails as Available does.
func (FileSystem) New(int64) (*Disk, error) { return nil, errNotLinux }

// Dir is empty.
func (*Disk) Dir() string { return "" }

// Cut fails as Available does.
func (*Disk) Cut() error { return errNotLinux }

// Close does nothing.
func (*Disk) Close() error { return nil }
