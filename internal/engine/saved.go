package engine

// SavedMemory is what an engine can tell of the memory that it has saved.
type SavedMemory interface{}
