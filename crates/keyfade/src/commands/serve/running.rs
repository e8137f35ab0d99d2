//! A server's life: binding, serving, reloading and draining.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use keyfade_net::internal::SocketShare;
use keyfade_net::tunnel::Terminator;
use keyfade_net::{Server, ServerBuilder};
use tokio::net::TcpListener;

use super::config;
use super::health::Health;
use super::options::{Listener, Plan};
use super::succession::{Estate, Predecessor};
use crate::failure::Failure;
use crate::listeners::{self, Inherited, Udp};
use crate::runtime::{self, Hangups, Signals, Stop};

/// Time to answer the last health checks, and to tell QUIC clients that the server has stopped, which no
/// kernel does for it.
const FAREWELL: Duration = Duration::from_millis(100);

/// One listener's sockets.
struct Bound<'a> {
    listener: &'a Listener,
    tcp: Vec<TcpListener>,
    udp: Vec<Udp>,
}

pub(super) async fn serve(
    plan: Plan,
    builder: ServerBuilder,
    mut activated: Inherited,
    take_over: bool,
) -> Result<(), Failure> {
    let (mut signals, hangups) = (Signals::new()?, Hangups::new()?);
    let passed = activated.addresses();
    let predecessor = Predecessor::find(plan.state(), take_over, &mut activated)?;
    // Binding and checking come first, so that a mistake touches no key and stops no running server.
    let monitor = plan.process.monitor.bind(&mut activated).await?;
    let bound = bind(&plan, activated, passed).await?;
    if predecessor.is_some() {
        builder.check().map_err(with_next_step)?;
    }
    let inheritance = predecessor.as_ref().map(|it| it.ask_for_directory(plan.state()));
    let (requests, tenancy) = inheritance.transpose()?.unzip();
    let server = builder.start_serving(tenancy).map_err(with_next_step)?;

    let terminator = Terminator::for_routes();
    let mut estate = Estate::new(&server, plan.state(), predecessor.as_ref())?;
    let (mut addresses, mut tcp_runs, mut quic_runs) = (Vec::new(), Vec::new(), Vec::new());
    for Bound { listener: Listener { options, routes }, tcp, udp } in bound {
        estate.add_listeners(&tcp)?;
        addresses.extend(listeners::addresses_of(&tcp));
        for socket in udp {
            let copy = socket.0.try_clone().map_err(Failure::other)?;
            let (listener, share) =
                SocketShare::listen(&server, socket, estate.token_key(), routes)?;
            estate.add_udp(copy, share);
            quic_runs.push(terminator.clone().run_quic(listener));
        }
        let own = terminator.clone().only_routes(routes).fast_open(options.fast_open);
        tcp_runs
            .push(own.behind_balancers(&options.accept_proxy_protocol).run(server.clone(), tcp));
    }
    estate.add_listeners(&monitor.0)?;
    predecessor.into_iter().for_each(Predecessor::dismiss);

    let (needs_farewell, estate) =
        (!quic_runs.is_empty() || !monitor.0.is_empty(), Arc::new(estate));
    let result = {
        let mut serving = pin!(async {
            let quic = try_join_all(quic_runs);
            tokio::select! { _ = join_all(tcp_runs) => Ok(()), Err(failed) = quic => Err(failed) }
        });
        let mut succession = Box::pin(estate.clone().await_successor(requests.flatten()));
        let mut handed_over = None;
        let stop = {
            let server = server;
            tokio::select! {
                Err(error) = &mut serving => Err(error.into()),
                Err(failure) = announce(&server, &plan, &addresses) => Err(failure),
                never = monitor.serve(Health(server.clone(), terminator.clone())) => match never {},
                never = hangups.reload_with(|| reload(&server, &plan)) => match never {},
                result = &mut succession => {
                    handed_over = Some(result);
                    Ok(Stop::Gracefully)
                }
                stop = signals.stop() => Ok(stop),
            }
        };
        if matches!(stop, Ok(Stop::Gracefully)) {
            let drain = async {
                tokio::join!(terminator.drain(), estate.wind_down());
                estate.outlast_predecessor().await;
            };
            let late_successor = async {
                if handed_over.is_none() {
                    let _ = succession.await;
                }
                std::future::pending::<Infallible>().await
            };
            tokio::select! {
                _ = serving => {}
                never = late_successor => match never {},
                () = runtime::drain_within(plan.process.drain, drain, || terminator.connections()) => {}
                _ = signals.stop() => {}
            }
        }
        stop.and(handed_over.unwrap_or(Ok(())))
    };
    if needs_farewell {
        tokio::time::sleep(FAREWELL).await;
    }
    result
}

pub(super) fn with_next_step(error: keyfade_net::Error) -> Failure {
    match error.source().and_then(|cause| cause.downcast_ref()) {
        Some(keyfade_server::Error::NotEnrolled(_)) => {
            Failure::from(error).and("run `keyfade keeper --state DIR --add-server NEW`")
        }
        _ => error.into(),
    }
}

/// A listener without an address gets the TCP sockets that systemd has `passed` and no other listener takes.
async fn bind(
    plan: &Plan,
    mut inherited: Inherited,
    passed: [Vec<SocketAddr>; 2],
) -> Result<Vec<Bound<'_>>, Failure> {
    let unused = |inherited: &Inherited, kind: usize| {
        Vec::from_iter(
            inherited.addresses()[kind].iter().filter(|it| passed[kind].contains(it)).copied(),
        )
    };
    let (mut bound, mut order) = (Vec::new(), Vec::from_iter(&plan.listeners));
    order.sort_by_key(|listener| listener.options.listen.is_none());
    for listener in order {
        let addresses = match &listener.options.listen {
            Some(address) => vec![address.clone()],
            None => unused(&inherited, 0).iter().map(ToString::to_string).collect(),
        };
        if addresses.is_empty() {
            return Err(Failure::usage("say where to listen, as in --listen 127.0.0.1:8443"));
        }
        for address in addresses {
            let (tcp, udp) = inherited.listen(&address, listener.options.quic).await?;
            bound.push(Bound { listener, tcp, udp });
        }
    }
    match [0, 1].map(|kind| unused(&inherited, kind)).concat().first() {
        Some(address) => Err(Failure::usage(format_args!(
            "systemd passed a socket for {address} that no listener uses; for UDP, turn QUIC on"
        ))),
        None => Ok(bound),
    }
}

/// Ordinary handshakes work before this says so, but `server.pub` may not exist yet.
async fn announce(server: &Server, plan: &Plan, addresses: &[SocketAddr]) -> Result<(), Failure> {
    if !server.gate().has_key()? {
        tracing::info!("preparing a new key; ordinary handshakes work meanwhile");
    }
    server.has_key().await?;
    for route in &plan.routes {
        tracing::info!("clients need {:?}", route.directory(plan.state()).join("server.pub"));
    }
    listeners::announce("listening on", addresses);
    runtime::report_ready();
    Ok(())
}

fn reload(server: &Server, running: &Plan) -> Result<(), Failure> {
    let Some(origin) = &running.file else { return Ok(server.reload_certificate()?) };
    let read = config::read(&origin.path, origin.state.clone());
    let new = read.inspect_err(|_| drop(server.reload_certificate()))?;
    if new.file.as_ref().is_some_and(|file| file.fixed != origin.fixed) {
        // The new routes may count on the new listeners to keep them off a public port.
        server.reload_certificate()?;
        let message = "more than its routes has changed; apply it with `serve --take-over`";
        return Err(Failure::usage(message).in_file(&origin.path));
    }
    Ok(server.set_routes(&new.routes)?)
}
