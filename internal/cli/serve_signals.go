package cli

import (
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// behaveAsAService sets how the broker's process takes SIGHUP and its own panics.
func behaveAsAService(log *slog.Logger) {
	// Left alone, Go ends a panic with exit code 2, which is that of a wrong setting,
	// and so the one after which deploy/weir.service does not start the broker again.
	debug.SetTraceback("crash")

	// Service managers and log rotators send SIGHUP to mean "read your files again".
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			log.Info("carrying on after SIGHUP: the certificate and the tokens are read again whenever they change")
		}
	}()
}
