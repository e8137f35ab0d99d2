//! Idle QUIC connections: what they send, and how much silence they outlast.

use std::time::Duration;

use tokio::time::sleep;

use super::quic::echo;
use super::slow_link::*;
use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Opens a connection, leaves it idle, cuts the link for `outage`, and then tries it. Returns how many
/// datagrams the idle time cost, if the connection still works.
async fn idle(
    server: impl FnOnce(ServerBuilder) -> ServerBuilder,
    client: impl FnOnce(ClientBuilder) -> ClientBuilder,
    [idle, outage]: [Duration; 2],
) -> Option<usize> {
    let world = World::with(|builder| server(builder.quic(true))).await;
    let (link, _ticker) = (SlowLink::to(echo(&world, &world.server())).await, tick(MINUTE / 2000));
    let client = client(link.client(&world)).build().unwrap();
    let mut stream = client.connect_quic(b"a").await.unwrap();
    client.settle().await;
    sleep(10 * ROUND_TRIP).await;
    link.set_fault(random_loss(0.0, 0));
    sleep(idle).await;
    let cost = link.traffic().len();
    link.set_fault(lose(|_, _| true));
    sleep(outage).await;
    link.set_fault(random_loss(0.0, 0));
    stream.write_all(b"b").await.ok()?;
    stream.read_exact(&mut [0; 2]).await.ok().map(|_| cost)
}

#[tokio::test(start_paused = true)]
async fn by_default_only_the_client_pings_and_a_connection_outlasts_45_seconds() {
    let cost = idle(|it| it, |it| it, [10 * MINUTE, MINUTE * 3 / 4]).await;
    assert!(matches!(cost, Some(44..=48)), "{cost:?}");
    assert_eq!(idle(|it| it, |it| it, [MINUTE, 3 * MINUTE]).await, None);
}

#[tokio::test(start_paused = true)]
async fn without_keepalive_nothing_is_sent_and_the_shorter_timeout_applies() {
    let (never, times) = (|it: ClientBuilder| it.keepalive(None), [30 * MINUTE, 30 * MINUTE]);
    assert_eq!(idle(|it| it, never, times).await, Some(0));
    assert_eq!(idle(|it| it.idle_timeout(59 * MINUTE), never, times).await, None);
    assert_eq!(idle(|it| it, |it| never(it).idle_timeout(59 * MINUTE), times).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_server_s_short_timeout_ends_no_healthy_connection() {
    let times = [2 * MINUTE, Duration::ZERO];
    assert!(idle(|it| it.idle_timeout(MINUTE / 3), |it| it, times).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn either_side_can_ping_rarely() {
    let times = [35 * MINUTE, 5 * MINUTE];
    assert_eq!(idle(|it| it, |it| it.keepalive(Some(10 * MINUTE)), times).await, Some(6));
    assert_eq!(
        idle(|it| it.keepalive(Some(10 * MINUTE)), |it| it.keepalive(None), times).await,
        Some(6)
    );
}

#[tokio::test]
async fn tcp_sockets_get_the_timers_and_impossible_ones_are_refused() {
    use rustix::net::sockopt::{socket_keepalive, tcp_keepidle, tcp_user_timeout};
    let world = World::new().await;
    let connect = async |client: ClientBuilder| client.build().unwrap().connect(b"").await.unwrap();
    let stream =
        connect(world.provisioned().keepalive(Some(MINUTE)).idle_timeout(5 * MINUTE)).await;
    let socket = stream.get_ref();
    assert_eq!((tcp_keepidle(socket), tcp_user_timeout(socket)), (Ok(MINUTE), Ok(300_000)));
    assert_eq!(
        socket_keepalive(connect(world.provisioned().keepalive(None)).await.get_ref()),
        Ok(false)
    );

    for (keepalive, timeout) in
        [(MINUTE, MINUTE), (Duration::ZERO, MINUTE), (MINUTE, Duration::MAX)]
    {
        let client = world.provisioned().keepalive(Some(keepalive)).idle_timeout(timeout);
        assert_eq!(client.build().unwrap_err().kind(), ErrorKind::Usage);
    }
}
