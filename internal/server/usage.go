package server

func (s *server) routeUsage() {}
