package settings

var idleDefinitions = []definition{}
