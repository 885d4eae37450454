//! What a Service does: each new connection goes to the next of the replicas that are listed.

use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::rig::RUNTIME;

pub struct Balancer {
    pub port: u16,
    backends: Arc<Mutex<Vec<u16>>>,
    task: JoinHandle<()>,
}

impl Balancer {
    pub fn start(address: &str, port: u16) -> Self {
        let backends = Arc::new(Mutex::new(Vec::<u16>::new()));
        let listener = RUNTIME
            .block_on(TcpListener::bind((address, port)))
            .unwrap();
        let (port, listed) = (listener.local_addr().unwrap().port(), backends.clone());
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            for turn in 0.. {
                let Ok((mut client, _)) = listener.accept().await else {
                    return;
                };
                let listed = listed.lock().unwrap().clone();
                let Some(&port) = listed.get(turn % listed.len().max(1)) else {
                    continue;
                };
                connections.spawn(async move {
                    let mut backend = TcpStream::connect(("127.0.0.1", port)).await?;
                    client.set_nodelay(true).and(backend.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut backend).await
                });
            }
        });
        Self {
            port,
            backends,
            task,
        }
    }

    /// Connections that are open stay where they are.
    pub fn route_to(&self, ports: impl IntoIterator<Item = u16>) {
        *self.backends.lock().unwrap() = ports.into_iter().collect();
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
