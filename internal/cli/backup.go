package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/vfs"
)

func init() { register(newBackupCommand, newRestoreCommand) }

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running broker's records, settings and groups",
		Long: `Save a running broker's records, offsets, settings and groups to FILE. If FILE is
-, write to stdout. Producers and consumers carry on during the backup.

If FILE ends in .gz, it is compressed with gzip. If it ends in .zst, it is
compressed with zstd.

FILE is replaced only once the new archive is complete and on disk. If some of the
broker's data is damaged, everything that it can still serve is saved as
FILE.damaged, and the exit code is 1.`,
		Example: `  weir backup weir.tar
  weir backup weir.tar.zst`,
		Args: needArgs("FILE"),
	}
	conn := addConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "" || args[0] == "-" && isTerminal(cmd.OutOrStdout()) {
			return usagef("an archive is binary: name a file, or send stdout to a pipe")
		}
		return conn.with(cmd, func(c *weir.Client) error {
			bar := startProgress(cmd, "backing up", inBytes, 0)
			defer bar.stop()
			write := func(w io.Writer) error { return c.Backup(cmd.Context(), io.MultiWriter(w, bar)) }
			var err error
			if args[0] == "-" {
				err = write(cmd.OutOrStdout())
			} else {
				err = saveArchive(args[0], func(file io.Writer) error { return writeCompressed(args[0], file, write) })
			}
			bar.stop()
			if err == nil {
				notef(cmd, "backed up %s%s", formatSize(bar.done.Load()), sizeOnDisk(args[0], bar.done.Load()))
			}
			return err
		})
	}
	return cmd
}

// saveArchive never leaves half an archive at path, nor loses the one that was there.
func saveArchive(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one, or use - and redirect stdout", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, cause.Err)
	} else if err != nil {
		return err
	}
	var damage error
	if err = write(f); errors.Is(err, weir.ErrDamaged) {
		path += ".damaged"
		damage, err = fmt.Errorf("%w\nall that is intact was saved as %s", err, path), nil
	}
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	if err := vfs.Publish(vfs.OS, f.Name(), path); err != nil {
		return errors.Join(err, os.RemoveAll(f.Name()))
	}
	return damage
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data directory from a backup",
		Long: `Make a data directory from the archive in FILE. If FILE is -, read stdin. The
archive may be compressed with gzip or zstd. The directory must be new or empty.

Every byte is checked. If the restore stops half way, no broker will start on the
directory until you have run the restore again.`,
		Example: `  weir restore weir.tar --data /var/lib/weir
  ssh archive cat weir.tar.gz | weir restore - --data ./weir-data`,
		Args: needArgs("FILE"),
	}
	dir := cmd.Flags().String("data", "./weir-data", "the data `directory` to make")
	bindEnv(cmd.Flags(), "data")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *dir == "" {
			return usagef("--data must not be empty")
		}
		if args[0] == "-" {
			if isTerminal(cmd.InOrStdin()) {
				return usagef("an archive is binary: name a file, or feed stdin from a pipe")
			}
			return restoreArchive(cmd, *dir, "stdin", cmd.InOrStdin(), 0)
		}
		f, err := os.Open(args[0])
		if err != nil {
			return err
		}
		info, err := f.Stat()
		if err == nil {
			err = restoreArchive(cmd, *dir, args[0], f, info.Size())
		}
		return closeAfter(f, err)
	}
	return cmd
}

// unpack makes a data directory from a file, which may be compressed.
func unpack(ctx context.Context, dir string, file io.Reader) (backup.Summary, error) {
	archive, err := inflate(file)
	if err != nil {
		return backup.Summary{}, err
	}
	summary, err := backup.Restore(ctx, vfs.OS, dir, archive)
	return summary, closeAfter(archive, err)
}

func restoreArchive(cmd *cobra.Command, dir, name string, file io.Reader, size int64) error {
	bar := startProgress(cmd, "restoring", inBytes, size)
	s, err := unpack(cmd.Context(), dir, io.TeeReader(file, bar))
	bar.stop()
	if err != nil {
		return fmt.Errorf("nothing was restored from %s: %w", name, err)
	}
	notef(cmd, "restored %s, %s and %s, as of %s, into %s",
		plural(s.Topics, "topic"), plural(s.Records, "record"), plural(s.Groups, "group"), s.Taken.UTC().Format(time.RFC3339), dir)
	if s.Scheduled > 0 {
		notef(cmd, "also restored %s, to be appended when due", plural(s.Scheduled, "scheduled record"))
	}
	if s.Gaps > 0 {
		notef(cmd, "gaps stand for %s that the backup lacks (damaged, or expired meanwhile); consumers will be told", plural(s.Gaps, "record"))
	}
	return nil
}
