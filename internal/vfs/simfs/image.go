package simfs

import (
	"os"
	"path/filepath"
)

// Files returns the path of every file under dir, in order.
func (f *FS) Files(dir string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var names []string
	if id, err := f.lookup(dir); err == nil {
		f.walk(id, dir, func(name string, id int) {
			if !f.nodes[id].isDir {
				names = append(names, name)
			}
		})
	}
	return names
}

// Save copies the whole file system, as a process would see it, into a real directory.
func (f *FS) Save(dir string) error {
	image := f.Kill()
	err := os.MkdirAll(dir, 0o700)
	image.walk(rootID, dir, func(name string, id int) {
		switch n := image.nodes[id]; {
		case err != nil:
		case n.isDir:
			err = os.Mkdir(name, 0o700)
		default:
			data := make([]byte, n.cached.size)
			n.cached.read(data, 0)
			err = os.WriteFile(filepath.Clean(name), data, 0o600)
		}
	})
	return err
}
