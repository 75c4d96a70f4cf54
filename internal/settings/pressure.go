package settings

var pressureDefinitions = []definition{}
