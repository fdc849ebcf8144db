package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/access"
)

func init() { register(newTokenCommand) }

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list and revoke access tokens",
		Long: `Create, list and revoke access tokens.

These commands work on the tokens file, and need no broker. A broker that was
started with --tokens picks up changes to the file while it runs.`,
		Example: `  weir token create shop --rights produce --tokens tokens.json > shop.token
  weir serve --tokens tokens.json &
  weir produce orders --token-file shop.token < orders.txt`,
	}
	cmd.AddCommand(newTokenCreateCommand(), newTokenListCommand(), newTokenRevokeCommand())
	return cmd
}

// onTokensFile gives cmd the --tokens flag, and has it call run with that path.
func onTokensFile(cmd *cobra.Command, run func(path string, args []string) error) *cobra.Command {
	path := cmd.Flags().String("tokens", "", "the tokens `file`, as given to weir serve")
	bindEnv(cmd.Flags(), "tokens")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *path == "" {
			return usagef("name the tokens file with --tokens or WEIR_TOKENS")
		}
		return run(*path, args)
	}
	return cmd
}

func newTokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token and print it, once",
		Example: `  weir token create billing --rights consume --prefix orders --tokens tokens.json
  weir token create operator --rights admin --tokens tokens.json > operator.token`,
		Args: needArgs("NAME"),
	}
	names := cmd.Flags().StringSlice("rights", nil, "any of produce, consume and admin; admin includes the other two")
	// Not a StringSlice, which reads "" as no prefix: an unset variable in a
	// script would then make a token for every topic.
	prefixes := cmd.Flags().StringArray("prefix", nil, "allow only topics whose names begin with this `text` (repeatable)")
	return onTokensFile(cmd, func(path string, args []string) error {
		if len(*names) == 0 {
			return usagef("say what the token may do with --rights: any of produce, consume and admin")
		}
		rights, err := access.ParseRights(*names)
		if err != nil {
			return usageError{err}
		}
		token := access.Token{Name: args[0], Rights: rights}
		for _, list := range *prefixes {
			token.Prefixes = append(token.Prefixes, strings.Split(list, ",")...)
		}
		if err := token.Validate(); err != nil {
			return usageError{err}
		}
		secret, err := access.Create(path, token)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), secret); err != nil {
			return errors.Join(err, access.Revoke(path, token.Name))
		}
		notef(cmd, "created token %q; keep it now, as only its hash is stored", token.Name)
		return nil
	})
}

type tokenJSON struct {
	Name     string    `json:"name"`
	Rights   []string  `json:"rights"`
	Prefixes []string  `json:"prefixes"`
	Created  time.Time `json:"created,omitzero"`
}

func newTokenListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the tokens and their rights",
		Example: "  weir token list --tokens tokens.json",
		Args:    needArgs(),
	}
	addFormatFlag(cmd)
	return onTokensFile(cmd, func(path string, _ []string) error {
		tokens, err := access.List(path)
		if err != nil {
			return err
		}
		docs := []tokenJSON{}
		var unlimited []string
		rows := newTable("NAME", "RIGHTS", "TOPICS", "CREATED")
		for _, t := range tokens {
			docs = append(docs, tokenJSON{t.Name, t.Rights.Names(), append([]string{}, t.Prefixes...), t.Created})
			created := ""
			if !t.Created.IsZero() {
				created = t.Created.Format(time.RFC3339)
			}
			if len(t.Prefixes) == 0 {
				unlimited = append(unlimited, strconv.Quote(t.Name))
			}
			rows.row(t.Name, t.Rights, strings.Join(t.Prefixes, "*,")+"*", created)
		}
		if len(unlimited) > 0 {
			defer notef(cmd, `for all topics, as "prefixes" is missing or null: %s`, strings.Join(unlimited, ", "))
		}
		if wantJSON(cmd) {
			return printJSON(cmd, docs)
		}
		return rows.print(cmd)
	})
}

func newTokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Remove a token, which closes its connections",
		Example: "  weir token revoke billing --tokens tokens.json",
		Args:    needArgs("NAME"),
	}
	addYesFlag(cmd)
	return onTokensFile(cmd, func(path string, args []string) error {
		if err := confirm(cmd, "Revoke token %q and close its connections?", args[0]); err != nil {
			return err
		}
		if err := access.Revoke(path, args[0]); err != nil {
			return err
		}
		notef(cmd, "revoked token %q", args[0])
		return nil
	})
}
