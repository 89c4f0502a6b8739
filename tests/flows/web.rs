//! Both ends of HTTP on loopback, as plainly as a test needs them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::PATIENCE;

/// A request or a response.
#[derive(Clone, Debug)]
pub struct Heard {
    pub head: String,
    pub body: String,
}

impl Heard {
    fn read(socket: &TcpStream) -> Option<Self> {
        let (mut reader, mut heard) = (BufReader::new(socket), Self { head: String::new(), body: String::new() });
        while !heard.head.ends_with("\r\n\r\n") {
            reader.read_line(&mut heard.head).ok().filter(|&length| length > 0)?;
        }
        let length = heard.header("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut heard.body).ok().map(|_| heard)
    }

    /// A request's path, or a response's status.
    pub fn subject(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<Heard>>>,
}

impl Server {
    /// `answer` is told how many requests had that path before. It gives a status with any headers, and a body.
    pub fn start(answer: impl Fn(&Heard, usize) -> (String, String) + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), Arc::new(answer));
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        let serve = move |mut socket: TcpStream| {
            while let Some(request) = Heard::read(&socket) {
                let mut all = requests.lock().unwrap();
                let before = all.iter().filter(|other| other.subject() == request.subject()).count();
                all.push(request.clone());
                drop(all);
                let (head, body) = answer(&request, before);
                socket
                    .write_all(format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
                    .ok();
            }
        };
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(socket));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Heard> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn connect(port: u16) -> TcpStream {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

pub fn exchange(mut socket: &TcpStream, request: &str) -> Heard {
    socket.write_all(request.as_bytes()).unwrap();
    Heard::read(socket).expect("an answer")
}

/// `start` is a method and a path, and each of `headers` ends with CRLF.
pub fn request(start: &str, headers: &str, body: &str) -> String {
    format!("{start} HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}
