package server

import (
	"slices"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// chunkBytes is the most that one part of a backup holds.
const chunkBytes = 64 << 10

func (c *conn) backup(r request, _ *wire.Empty) (wire.Message, error) {
	switch {
	case !c.Pass.AllowsAll(access.Admin):
		return nil, errcode.New(errcode.Forbidden, "token %q lacks the right (admin) to all topics, which a backup needs", c.Pass.Name())
	case c.writeBackup == nil:
		return nil, errcode.New(errcode.Unsupported, "this broker makes no backups")
	}
	c.Doubt()
	// Unbuffered, since the error Damaged follows an archive that is whole.
	return &wire.Empty{}, c.writeBackup(c.ctx, chunkWriter{c, r})
}

type chunkWriter struct {
	c *conn
	r request
}

func (w chunkWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := w.c.part(w.r, &wire.Chunk{Data: chunk}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
