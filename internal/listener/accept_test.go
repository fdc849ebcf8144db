package listener

import (
	"cmp"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
)

// CheckAddr decides without binding, so no port is opened to other machines here.
func TestAccessOffLoopbackNeedsTLSAndTokens(t *testing.T) {
	dir := t.TempDir()
	tls, tokens := accesstest.WriteCertificate(t, filepath.Join(dir, "cert"), filepath.Join(dir, "key")), new(access.Tokens)
	for name, c := range map[string]struct {
		config Config
		open   bool
	}{
		"neither":  {Config{}, false},
		"TLS":      {Config{TLS: tls}, false},
		"tokens":   {Config{Tokens: tokens}, false},
		"both":     {Config{TLS: tls, Tokens: tokens}, true},
		"insecure": {Config{Insecure: true}, true},
	} {
		for host, loopback := range map[string]bool{"127.0.0.1": true, "127.8.9.1": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false} {
			_, err := c.config.CheckAddr(net.JoinHostPort(host, "0"))
			if (err == nil) != (c.open || loopback) || err != nil && !strings.Contains(err.Error(), "--insecure") {
				t.Errorf("%s on %s: %v", name, cmp.Or(host, "every address"), err)
			}
		}
	}
}
