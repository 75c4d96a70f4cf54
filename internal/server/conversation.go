package server

func (s *server) routeConversation() {}
