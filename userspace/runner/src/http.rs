//! Serves `/metrics`. This runs with the tracer's privileges, so every cost that a client can cause is
//! capped: connections, bytes read and time. No request body is ever read.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io::{self, BufRead, Cursor, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// One more takes the place of the oldest, so stalled clients keep nobody out.
const MAX_CLIENTS: usize = 128;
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

/// Answers from a thread of its own, for as long as the process lives.
pub fn serve(listener: TcpListener, content_type: &'static str, text: String) -> io::Result<Arc<Page>> {
    let page = Arc::new(Page { content_type, text: Mutex::new(text.into()) });
    listener.set_nonblocking(true)?;
    let served = page.clone();
    thread::Builder::new().name("http".to_owned()).spawn(move || answer_all(&listener, &served))?;
    Ok(page)
}

fn answer_all(listener: &TcpListener, page: &Page) -> ! {
    // Oldest first.
    let mut clients: Vec<Client> = Vec::new();
    loop {
        wait_for_any(listener, &clients);
        let now = Instant::now();
        // A client that fails concerns only itself.
        clients.retain_mut(|client| {
            now < client.deadline && client.advance(page).is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
        });
        match listener.accept().and_then(|(stream, _)| Client::new(stream)) {
            Ok(client) => {
                clients.drain(..clients.len().saturating_sub(MAX_CLIENTS - 1));
                clients.push(client);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Out of descriptors, most likely; trying again at once would spin.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn wait_for_any(listener: &TcpListener, clients: &[Client]) {
    let mut awaited: Vec<_> = clients.iter().map(Client::awaited).collect();
    awaited.push(PollFd::new(listener.as_fd(), PollFlags::POLLIN));
    let left = clients.first().map(|oldest| oldest.deadline.saturating_duration_since(Instant::now()));
    // An interrupted poll is as good as one that timed out.
    let _ = poll(&mut awaited, PollTimeout::from(left.map(|left| left.as_millis() as u16 + 1)));
}

struct Client {
    stream: TcpStream,
    deadline: Instant,
    head: Vec<u8>,
    /// What is left to send of the headers and of the body, once the request is whole.
    unsent: Option<[Cursor<Arc<[u8]>>; 2]>,
}

impl Client {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream, deadline: Instant::now() + TIME_LIMIT, head: Vec::new(), unsent: None })
    }

    fn awaited(&self) -> PollFd<'_> {
        PollFd::new(
            self.stream.as_fd(),
            if self.unsent.is_some() { PollFlags::POLLOUT } else { PollFlags::POLLIN },
        )
    }

    /// Until the answer is sent, or the stream would block.
    fn advance(&mut self, page: &Page) -> io::Result<()> {
        while self.unsent.is_none() {
            let mut bytes = [0; 1024];
            match self.stream.read(&mut bytes)? {
                read @ 1.. if self.head.len() < MAX_HEAD_BYTES => self.head.extend(&bytes[..read]),
                _ => return Err(ErrorKind::InvalidData.into()),
            }
            let head = String::from_utf8_lossy(&self.head);
            if head.contains("\n\r\n") || head.contains("\n\n") {
                self.unsent = Some(response(&head, page).map(|part| Cursor::new(part.into())));
            }
        }
        for part in self.unsent.iter_mut().flatten() {
            while let rest @ [_, ..] = part.fill_buf()? {
                let sent = self.stream.write(rest)?;
                part.consume(sent);
            }
        }
        Ok(())
    }
}

/// The headers and the body, which all clients share.
fn response(head: &str, page: &Page) -> [Arc<str>; 2] {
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
    [
        format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n").into(),
        if method == Some("HEAD") { "".into() } else { body },
    ]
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

    #[test]
    fn a_scrape_is_answered_while_others_stall_in_asking_or_in_reading() {
        const REQUEST: &str = "GET /metrics HTTP/1.1\r\n\r\n";
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // More than the buffers of a socket hold.
        let (address, text) = (listener.local_addr().unwrap(), "x".repeat(16 << 20));
        serve(listener, PLAIN_TEXT, text.clone()).unwrap();
        let send = |request: &str| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(request.as_bytes()).map(|()| stream).unwrap()
        };
        let _asking: Vec<_> = (0..MAX_CLIENTS).map(|_| send("GET /met")).collect();
        let reading: Vec<_> = (0..10).map(|_| send(REQUEST)).collect();
        // That the first is still served after the last shows that it did not have to time out.
        for mut stream in [&send(REQUEST), &reading[0]] {
            let mut response = String::new();
            stream.read_to_string(&mut response).unwrap();
            assert!(response.ends_with(&text));
        }
    }
}
