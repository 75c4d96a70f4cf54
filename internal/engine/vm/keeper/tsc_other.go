//go:build !amd64

package keeper

// cycles has nothing to read where the engine does not run.
func cycles() int64 { return 0 }
