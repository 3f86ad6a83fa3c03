# SPDX-License-Identifier: BSD-2-Clause
# Build from a "meson dist" archive with: rpmbuild -tb memmon-VERSION.tar.xz
# Without Zydis 4, add "--without hooks"; memmon then needs userfaultfd or an importing runtime.
%bcond_without hooks

Name:           memmon
Version:        0.1.0
Release:        1%{?dist}
Summary:        Memory monitor that keeps libfabric's registration cache correct
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.xz
BuildRequires:  gcc, meson >= 0.58
BuildRequires:  pkgconfig(libfabric) >= 1.14, pkgconfig(libibverbs)
BuildRequires:  pkgconfig(jansson), pkgconfig(libnl-3.0)
Requires:       libfabric%{?_isa} >= 1.14
%if %{with hooks}
%ifarch x86_64
BuildRequires:  zydis-devel >= 4
%endif
%endif

%description
A plugin for stock libfabric that tells its registration cache when memory is
released, through hooks, userfaultfd and runtimes' own reports. Installing it
enables it for every program that uses the system's libfabric.

%package devel
Summary:        Header and manual of memmon's C API
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
For runtimes that keep a registration cache of their own.

%prep
%setup -q

%build
CFLAGS="%{optflags}" meson setup --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} \
	-Dtests=disabled -Dcommand=enabled -Dverbs=enabled -Dnetlink=enabled \
	-Dhooks=%{?with_hooks:auto}%{!?with_hooks:disabled} build
ninja -C build

%install
DESTDIR=%{buildroot} meson install -C build

%files
%license LICENSE
%{_bindir}/fi_memmon
%{_libdir}/libmemmon.so.*
%{_libdir}/libfabric/*libmemmon-fi.so
%{_libdir}/memmon
%{_datadir}/memmon
%{_mandir}/man[17]/*

%files devel
%{_includedir}/memmon.h
%{_libdir}/libmemmon.so
%{_libdir}/pkgconfig/memmon.pc
%{_datadir}/doc/memmon
%{_mandir}/man3/*
