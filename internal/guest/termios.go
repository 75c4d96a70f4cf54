package guest

import (
	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// setModes applies those of the modes that mean something on a pseudo-terminal.
func setModes(terminal int, modes link.TerminalModes) error {
	if len(modes) == 0 {
		return nil
	}
	t, err := unix.IoctlGetTermios(terminal, unix.TCGETS)
	if err != nil {
		return err
	}
	for mode, index := range map[uint8]int{
		1: unix.VINTR, 2: unix.VQUIT, 3: unix.VERASE, 4: unix.VKILL, 5: unix.VEOF, 6: unix.VEOL, 7: unix.VEOL2,
		8: unix.VSTART, 9: unix.VSTOP, 10: unix.VSUSP, 12: unix.VREPRINT, 13: unix.VWERASE, 14: unix.VLNEXT, 18: unix.VDISCARD,
	} {
		// SSH's "no key" is 255, and Linux's is 0.
		if key, given := modes[mode]; given {
			t.Cc[index] = uint8(key % 255)
		}
	}
	for flags, bits := range map[*uint32]map[uint8]uint32{
		&t.Iflag: {34: unix.INLCR, 35: unix.IGNCR, 36: unix.ICRNL, 38: unix.IXON, 39: unix.IXANY, 40: unix.IXOFF, 41: unix.IMAXBEL, 42: unix.IUTF8},
		&t.Lflag: {
			50: unix.ISIG, 51: unix.ICANON, 53: unix.ECHO, 54: unix.ECHOE, 55: unix.ECHOK, 56: unix.ECHONL,
			57: unix.NOFLSH, 58: unix.TOSTOP, 59: unix.IEXTEN, 60: unix.ECHOCTL, 61: unix.ECHOKE,
		},
		&t.Oflag: {70: unix.OPOST, 72: unix.ONLCR, 73: unix.OCRNL, 74: unix.ONOCR, 75: unix.ONLRET},
	} {
		for mode, bit := range bits {
			if on, given := modes[mode]; on != 0 {
				*flags |= bit
			} else if given {
				*flags &^= bit
			}
		}
	}
	return unix.IoctlSetTermios(terminal, unix.TCSETS, t)
}
