package commitlog

import "github.com/weirmq/weir/internal/vfs"

// A paddedFile is a file that is appended to and synced, again and again.
//
// A sync that grows a file must store the new size as well as the data, which
// costs a second trip to the disk. So the file is kept ahead of its contents with
// zeros, and most syncs only overwrite. (fallocate is no substitute: the first
// write to each of its blocks still changes metadata.)
type paddedFile struct {
	file      vfs.File
	allocated int64 // size of the file
}

var zeros [256 << 10]byte

// writeAt writes at the end of the contents. If that uses up the zeros, it writes more zeros, but
// none past the position limit. After an error the file may hold some of the bytes.
func (p *paddedFile) writeAt(data []byte, pos, limit int64) error {
	if _, err := p.file.WriteAt(data, pos); err != nil {
		return err
	}
	n := int64(len(data))
	size := pos + n
	if size <= p.allocated {
		return nil
	}
	p.allocated = size
	// A small file stays small, and a large write gains less than its zeros would cost.
	ahead := min(int64(len(zeros)), size/2, limit-size)
	if ahead <= 4*n {
		return nil
	}
	if _, err := p.file.WriteAt(zeros[:ahead], size); err != nil {
		return err
	}
	p.allocated += ahead
	return nil
}

// cutTo cuts off all that follows the contents: zeros, or a part of a failed write.
func (p *paddedFile) cutTo(end int64) error {
	if err := p.file.Truncate(end); err != nil {
		return err
	}
	p.allocated = end
	return nil
}
