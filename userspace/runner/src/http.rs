//! Serves `/metrics`. This runs with the tracer's privileges, so every cost that a client can cause is
//! capped: connections, bytes read and time. No request body is ever read.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const WORKERS: usize = 8;
const MAX_HEAD_BYTES: usize = 8192;
const TIME_LIMIT: Duration = Duration::from_secs(5);
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub struct Page {
    content_type: &'static str,
    text: Mutex<Arc<str>>,
}

impl Page {
    pub fn replace(&self, text: String) {
        *self.text.lock().unwrap_or_else(PoisonError::into_inner) = text.into();
    }

    fn text(&self) -> Arc<str> {
        self.text.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Answers from threads of its own, for as long as the process lives.
pub fn serve(listener: TcpListener, content_type: &'static str, text: String) -> io::Result<Arc<Page>> {
    let page = Arc::new(Page { content_type, text: Mutex::new(text.into()) });
    for _ in 0..WORKERS {
        let (listener, page) = (listener.try_clone()?, page.clone());
        thread::Builder::new().name("http".to_owned()).spawn(move || {
            for connection in listener.incoming() {
                match connection {
                    // A client that fails concerns only itself.
                    Ok(mut stream) => drop(answer(&mut stream, &page)),
                    // Out of descriptors, most likely; trying again at once would spin.
                    Err(_) => thread::sleep(Duration::from_millis(100)),
                }
            }
        })?;
    }
    Ok(page)
}

fn answer(stream: &mut TcpStream, page: &Page) -> io::Result<()> {
    let deadline = Instant::now() + TIME_LIMIT;
    // A timeout of zero is an error, which ends the connection.
    let time_left = || Some(deadline.saturating_duration_since(Instant::now()));
    let mut head = Vec::new();
    while ![&b"\n\r\n"[..], b"\n\n"].iter().any(|end| head.windows(end.len()).any(|bytes| bytes == *end)) {
        let mut bytes = [0; 1024];
        stream.set_read_timeout(time_left())?;
        match stream.read(&mut bytes)? {
            read @ 1.. if head.len() < MAX_HEAD_BYTES => head.extend(&bytes[..read]),
            _ => return Err(ErrorKind::InvalidData.into()),
        }
    }
    let response = response(&String::from_utf8_lossy(&head), page);
    let mut rest = response.as_bytes();
    while !rest.is_empty() {
        stream.set_write_timeout(time_left())?;
        rest = &rest[stream.write(rest)?..];
    }
    Ok(())
}

fn response(head: &str, page: &Page) -> String {
    let mut words = head.split_ascii_whitespace();
    let (method, path) = (words.next(), words.next().and_then(|target| target.split('?').next()));
    let (status, kind, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics")) => ("200 OK", page.content_type, page.text()),
        (Some("GET" | "HEAD"), _) => ("404 Not Found", PLAIN_TEXT, "The metrics are at /metrics.\n".into()),
        _ => ("405 Method Not Allowed", PLAIN_TEXT, "Only GET and HEAD work here.\n".into()),
    };
    let headers = format!(
        "Content-Type: {kind}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close",
        body.len()
    );
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{}", if method == Some("HEAD") { "" } else { &body })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_clients_do_not_keep_others_from_the_page() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        serve(listener, PLAIN_TEXT, "old".to_owned()).unwrap().replace("new".to_owned());
        let ask = |request: &str| {
            let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
            let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut response));
            response
        };
        let _silent = TcpStream::connect(address).unwrap();
        assert_eq!(ask(&"x".repeat(2 * MAX_HEAD_BYTES)), "");
        assert!(
            ask("POST /metrics HTTP/1.1\r\nContent-Length: 99999999999999\r\n\r\n")
                .starts_with("HTTP/1.1 405")
        );
        assert!(ask("GET /other HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
        assert!(ask("HEAD /metrics HTTP/1.0\n\n").ends_with("close\r\n\r\n"));
        assert!(ask("GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n").ends_with("\r\n\r\nnew"));
    }
}
