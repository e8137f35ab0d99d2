# `make`, then `make install`, which needs no Rust and so can run as another user.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# To install libraries that are built already, name their directory.
BUILT ?= ../../target/release
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)
FILL = sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|'

.PHONY: all schemes install install-schemes header

all:
	cargo build --locked --release --target-dir ../../target -p keyfade-c -p keyfade-c-net

# libkeyfade alone, which needs no Perl, since it has no OpenSSL to build.
schemes:
	cargo build --locked --release --target-dir ../../target -p keyfade-c

install: install-schemes
	install -m 644 -t "$(DESTDIR)$(PREFIX)/include" include/keyfade_net.h
	install -m 755 "$(BUILT)/libkeyfade_c_net.so" "$(DESTDIR)$(LIBDIR)/libkeyfade_net.so.0"
	ln -sf libkeyfade_net.so.0 "$(DESTDIR)$(LIBDIR)/libkeyfade_net.so"
	$(FILL) keyfade-net.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/keyfade-net.pc"

install-schemes:
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" include/keyfade.h include/keyfade_openssl.h
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/keyfade" openssl/keyfade_openssl.c
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/keyfade/parts" openssl/parts/*.c
	install -D -m 644 "$(BUILT)/libkeyfade_c.a" "$(DESTDIR)$(LIBDIR)/libkeyfade.a"
	install -m 755 "$(BUILT)/libkeyfade_c.so" "$(DESTDIR)$(LIBDIR)/libkeyfade.so.0"
	ln -sf libkeyfade.so.0 "$(DESTDIR)$(LIBDIR)/libkeyfade.so"
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig"
	$(FILL) keyfade.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/keyfade.pc"

header:
	cbindgen --quiet --config cbindgen.toml --output include/keyfade.h src/lib.rs
	cbindgen --quiet --config net/cbindgen.toml --output include/keyfade_net.h net/src/lib.rs
