package settings

import (
	"fmt"
	"strings"
	"time"

	"lull/api"
	"lull/internal/units"
)

// The keys of dozing.
const (
	HibernateAfter = "idle.hibernate_after"
	ShutdownAfter  = "idle.shutdown_after"
	IdleMode       = "idle.mode"
	AutoWake       = "idle.auto_wake"
	NotifyCommand  = "notify.command"
)

var idleDefinitions = []definition{
	{HibernateAfter, "10m", "how long a sandbox may idle before it dozes, or never", IdleTime},
	{ShutdownAfter, "30d", "how long a sandbox may idle before it is shut down, or never", IdleTime},
	{IdleMode, string(api.Hibernate), "how an idle sandbox dozes: hibernate, sleep or pause", idleMode},
	{AutoWake, "true", "whether a sandbox that dozes wakes when it is used", boolean},
	{NotifyCommand, "", "a command to run with a line of text when an agent needs you, such as notify-send", func(line string) (string, error) { return line, nil }},
}

// IdleTime checks how long a sandbox may idle, and returns it as it is kept.
func IdleTime(value string) (string, error) {
	d, err := units.ParseDuration(value)
	if err == nil && d > 0 && d < time.Second {
		err = fmt.Errorf("%q is under 1s", value)
	}
	return value, err
}

func idleMode(value string) (string, error) {
	return oneOf(string(api.Hibernate), string(api.Sleep), string(api.Pause))(strings.ToLower(value))
}
