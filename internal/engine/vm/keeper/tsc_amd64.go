package keeper

// cycles reads the CPU's time stamp counter.
func cycles() int64
