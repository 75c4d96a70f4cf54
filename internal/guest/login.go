package guest

import (
	"os"

	"lull/internal/link"
)

func visit(st *link.Stream, v *link.Visit) error {
	_, err := lookUpAccount(v.User)
	if err == nil {
		err = st.Send(link.KindBegun, nil)
	}
	if err == nil {
		<-st.Done()
	}
	return err
}

func (g *guest) login(st *link.Stream, l *link.Login) (*link.Exit, error) {
	who, err := lookUpAccount(l.User)
	if err != nil {
		return nil, err
	}
	cmd, shell := l.Command, loginShell(who)
	cmd.Env, cmd.Workdir = append([]string{"SHELL=" + shell}, cmd.Env...), "/"
	if info, err := os.Stat(who.home); err == nil && info.IsDir() {
		cmd.Workdir = who.home
	}
	switch {
	case l.SFTP:
		cmd.Argv = []string{ownProgram(), SFTPCommand}
	case len(l.Line) > 0:
		cmd.Argv = []string{shell, "-c", string(l.Line)}
	default:
		cmd.Argv = []string{shell, "-l"}
	}
	return g.exec(st, &cmd)
}
