// Command server answers "ok" at the address that it is given, and echoes a WebSocket at /echo.
package main

import (
	"io"
	"log"
	"net/http"
	"os"

	"github.com/coder/websocket"
)

func main() {
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		if ws, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), ws, websocket.MessageText)
			_, _ = io.Copy(conn, conn)
		}
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
