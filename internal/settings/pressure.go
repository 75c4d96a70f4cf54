package settings

import "lull/internal/hostmemory"

// MemoryReserve is the key of what hostmemory.ParseReserve reads.
const MemoryReserve = "host.memory_reserve"

var pressureDefinitions = []definition{
	{MemoryReserve, "5%", "the memory to keep free, by hibernating idle sandboxes and refusing starts: a size, a percentage or off", reserve},
}

func reserve(value string) (string, error) {
	_, err := hostmemory.ParseReserve(value)
	return value, err
}
