use keyfade_net::internal::{Channel, ChannelAcceptor};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const ALPN: &str = "keyfade-authority/1";
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_relay_of_the_real_greeting_is_told_nothing() {
    let world = World::new(Scheme::BonehFranklin).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let relay = async {
        let socket = listener.accept().await.unwrap().0;
        let mut member = ChannelAcceptor::new(ALPN).unwrap().accept(socket).await.unwrap();
        let mut service = Channel::connect(&world.address, ALPN, PATIENCE).await.unwrap();
        member.send(&service.receive(1 << 20).await.unwrap()).await.unwrap();
        member.receive(1 << 20).await
    };
    let fetch = world.request("ann").invitation(Invitation::read(world.invite("ann")).unwrap());
    let (heard, fetched) = tokio::join!(relay, fetch.run(&address, day(0)));
    assert!(heard.is_err() && fetched.unwrap_err().to_string().contains("could not prove"));
    assert!(world.files_starting("ann").is_empty());
}

#[tokio::test]
async fn another_authority_and_a_replaced_master_key_are_named() {
    let (world, other) =
        (World::new(Scheme::BonehFranklin).await, World::new(Scheme::BonehFranklin).await);
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let error = world.request("ann").run(&other.address, day(0)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotForKey);
    assert_eq!(
        world.enrol("bob", &other.invite("bob")).await.unwrap_err().kind(),
        ErrorKind::NotForKey
    );

    // The real authority moves on from a copy, and the running service keeps only the old key.
    let moved = rotated_copy(&world);
    let error =
        world.run(Fetch::new(moved.authority().clone(), world.path("ann"))).await.unwrap_err();
    assert!(error.to_string().contains("lacks the authority's newest master key"));
}

#[tokio::test]
async fn junk_and_silence_do_not_stop_the_service() {
    let world = World::new(Scheme::BonehFranklin).await;
    let _silent = tokio::net::TcpStream::connect(&world.address).await.unwrap();
    let mut plain = tokio::net::TcpStream::connect(&world.address).await.unwrap();
    plain.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    let _ = plain.read_to_end(&mut Vec::new()).await;
    assert!(Channel::connect(&world.address, "h2", PATIENCE).await.is_err());

    for junk in [vec![], b"kf\x5b\x01\x01\xff\xff\xff\xff".to_vec(), vec![0; 3 << 20]] {
        let mut channel = Channel::connect(&world.address, ALPN, PATIENCE).await.unwrap();
        channel.receive(1 << 20).await.unwrap();
        assert!(channel.send(&junk).await.is_err() || channel.receive(1 << 20).await.is_err());
    }
    assert_eq!(world.enrol("ann", &world.invite("ann")).await.unwrap(), 1);
}

#[tokio::test]
async fn a_host_that_holds_many_connections_keeps_no_other_host_out() {
    let world = World::new(Scheme::BonehFranklin).await;
    let (invitation, mut silent) = (world.invite("ann"), Vec::new());
    let socket = || {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.2:0".parse().unwrap()).unwrap();
        socket.connect(world.address.parse().unwrap())
    };
    for _ in 0..256 {
        silent.push(socket().await.unwrap());
    }
    assert_eq!(socket().await.unwrap().read(&mut [0]).await.unwrap(), 0);
    assert!(silent[0].try_read(&mut [0]).is_err(), "it was closed only for its silence");
    assert_eq!(world.enrol("ann", &invitation).await.unwrap(), 1);
}

#[tokio::test]
async fn two_master_keys_with_one_number_do_not_displace_each_other() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let mut rival = rotated_copy(&world);
    rival.issue(&Order::new(day(0)).member(name("ann"), world.path("ann")), drop).unwrap();
    let mut real = world.issuer();
    real.rotate(None, day(0)).unwrap();
    assert_eq!(
        world.run(Fetch::new(real.authority().clone(), world.path("ann"))).await.unwrap(),
        1
    );
    assert!(
        [rival.authority(), real.authority()].iter().all(|one| world.reads("ann", one, "ann", 0))
    );
}

fn rotated_copy(world: &World) -> Issuer {
    std::fs::create_dir(world.path("copy")).unwrap();
    for file in world.path("authority").read_dir().unwrap().flatten() {
        std::fs::copy(file.path(), world.path("copy").join(file.file_name())).unwrap();
    }
    let mut copy = Issuer::open(world.path("copy"), &mut |_| unreachable!()).unwrap();
    copy.rotate(None, day(0)).unwrap();
    copy
}
