package idle

import (
	"bufio"
	"bytes"
	"net/http"
	"slices"
)

// httpAnswer finds the end of each answer on a connection that carries plain HTTP/1.
// What it cannot read is taken for a whole answer.
type httpAnswer struct {
	head bool // the request wants no body
	// left is what remains of a body of known length, or negative for any other body.
	left    int64
	chunked bool
	tail    [len(lastChunk)]byte
}

const lastChunk = "\n0\r\n\r\n"

// ask reports whether data begins a request.
func (h *httpAnswer) ask(data []byte) bool {
	line, _, _ := bytes.Cut(data[:min(len(data), 512)], []byte("\r\n"))
	request := bytes.HasSuffix(line, []byte(" HTTP/1.1")) || bytes.HasSuffix(line, []byte(" HTTP/1.0"))
	if request {
		*h = httpAnswer{head: bytes.HasPrefix(line, []byte("HEAD "))}
	}
	return request
}

// goesOn takes the server's next data, and reports whether more of the answer is to come.
func (h *httpAnswer) goesOn(data []byte) bool {
	if h.left == 0 {
		return bytes.HasPrefix(data, []byte("HTTP/1.")) && h.begin(data)
	}
	return h.body(data)
}

func (h *httpAnswer) begin(data []byte) bool {
	header, body, whole := bytes.Cut(data, []byte("\r\n\r\n"))
	if !whole {
		return false
	}
	header = data[:len(header)+4]
	res, err := http.ReadResponse(bufio.NewReaderSize(bytes.NewReader(header), 256), nil)
	if err != nil {
		return false
	}
	_ = res.Body.Close()
	if res.StatusCode == http.StatusSwitchingProtocols {
		return false
	} else if res.StatusCode < http.StatusOK {
		return len(body) == 0 || h.goesOn(body)
	} else if h.head || res.Body == http.NoBody {
		return false
	}
	h.left, h.chunked = res.ContentLength, slices.Contains(res.TransferEncoding, "chunked")
	h.tail[len(h.tail)-1] = '\n'
	return h.body(body)
}

func (h *httpAnswer) body(data []byte) bool {
	if h.left > 0 {
		h.left = max(0, h.left-int64(len(data)))
	} else if h.chunked {
		last := data[max(0, len(data)-len(h.tail)):]
		copy(h.tail[copy(h.tail[:], h.tail[len(last):]):], last)
		if string(h.tail[:]) == lastChunk {
			h.left = 0
		}
	}
	return h.left != 0
}
