package powercut

// A FileSystem is a kind of disk.
type FileSystem struct {
	name     string
	provider string // the Debian package that has its mkfs
	minBytes int64
	mkfs     []string // options for a file system with a journal, and the block size of a real disk
	mount    string
	uncut    bool // its power cannot be cut
}

// The file systems.
var (
	// The image is sparse, so its inode tables are zeros already.
	Ext4 = FileSystem{
		name: "ext4", provider: "e2fsprogs", minBytes: 16 << 20, mount: "noinit_itable",
		mkfs: []string{"-q", "-b", "4096", "-m", "0", "-O", "has_journal", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1"},
	}
	XFS = FileSystem{
		name: "xfs", provider: "xfsprogs", minBytes: 300 << 20,
		mkfs: []string{"-q", "-K", "-b", "size=4096"},
	}
	// Btrfs is for kills and full disks only. Its device numbers are its own, so the
	// check before the shutdown call could not tell its image from another disk.
	Btrfs = FileSystem{
		name: "btrfs", provider: "btrfs-progs", minBytes: 128 << 20, uncut: true,
		mkfs: []string{"-q", "-K"},
	}
)

// FileSystems finds each file system whose power can be cut, by its name.
var FileSystems = map[string]FileSystem{Ext4.name: Ext4, XFS.name: XFS}

// Available is Ext4.Available.
func Available() error { return Ext4.Available() }

// New is Ext4.New.
func New(size int64) (*Disk, error) { return Ext4.New(size) }
