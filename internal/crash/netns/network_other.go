//go:build !linux

package netns

import (
	"context"
	"errors"
	"io"
)

var errNotLinux = errors.New("network namespaces need Linux")

// Available says why no network can be made here.
func Available() error { return errNotLinux }

// Rerun fails as Available does.
func Rerun(context.Context, []string, io.Writer, io.Writer) (int, error) { return 0, errNotLinux }

// Network exists only on Linux.
type Network struct{}

// New fails as Available does.
func New(int) (*Network, error) { return nil, errNotLinux }

// Addr is empty.
func (*Network) Addr(int) string { return "" }

// On fails as Available does.
func (*Network) On(int, func() error) error { return errNotLinux }

// Drop fails as Available does.
func (*Network) Drop(...Path) error { return errNotLinux }

// Close does nothing.
func (*Network) Close() error { return nil }
