package api

import (
	"errors"
	"fmt"
)

// Code is the class of an error. Programs branch on it, never on the message.
type Code string

// The error codes.
const (
	CodeInvalid      Code = "invalid"       // the request is wrong, whatever the state
	CodeNotFound     Code = "not_found"     // no such sandbox, image, boot, setting, process or file
	CodeExists       Code = "exists"        // the name is taken
	CodeRefused      Code = "refused"       // the sandbox would not do it, and the message says why
	CodeNotRunnable  Code = "not_runnable"  // a process's program is missing, or cannot run
	CodeWrongState   Code = "wrong_state"   // the verb does not fit the sandbox's state
	CodeCanceled     Code = "canceled"      // a stop or a removal overtook the request
	CodeTimeout      Code = "timeout"       // a deadline passed
	CodeNoSpace      Code = "no_space"      // the store's disk is full
	CodeNoMemory     Code = "no_memory"     // the host has too little to start or wake it; nothing was lost
	CodeUnsupported  Code = "unsupported"   // this machine lacks something; see doctor
	CodeHostStopping Code = "host_stopping" // nothing was done; ask the next host
	CodeHostGone     Code = "host_gone"     // the host ended part way; the sandbox's programs did not
	CodeNeedsAccount Code = "needs_account" // the image's agent has no account to use; nothing was made
	CodeOutOfDate    Code = "out_of_date"   // the image is, and the request would not use it so; nothing was made
	CodeInternal     Code = "internal"
)

// Error is every failure that the API reports.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message" doc:"What happened."`
	Hint    string `json:"hint" doc:"What to do next, usually a command to type."`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with no hint.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns a copy of e with the given hint.
func (e *Error) WithHint(format string, args ...any) *Error {
	return &Error{Code: e.Code, Message: e.Message, Hint: fmt.Sprintf(format, args...)}
}

// AsError gives err's whole message the code and hint of the Error that it
// wraps, or CodeInternal if it wraps none.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: e.Code, Message: err.Error(), Hint: e.Hint}
	}
	return &Error{Code: CodeInternal, Message: err.Error()}
}

// IsCode reports whether err is an Error with the given code.
func IsCode(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}
