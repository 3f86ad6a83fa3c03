// SPDX-License-Identifier: BSD-2-Clause
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <rdma/rdma_netlink.h>

#include "tool.h"

static int on_device(struct nl_msg *message, void *devices)
{
	struct nlattr *index = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_DEV_INDEX);

	if (index)
		json_array_append_new(devices, json_integer(nla_get_u32(index)));
	return NL_OK;
}

static void add_region(json_t *threads, struct nlattr *entry)
{
	struct nlattr *tid = nla_find(nla_data(entry), nla_len(entry), RDMA_NLDEV_ATTR_RES_PID);
	struct nlattr *len = nla_find(nla_data(entry), nla_len(entry), RDMA_NLDEV_ATTR_RES_MRLEN);
	json_t *thread;
	char key[16];

	/* The kernel's own regions have no owner, nor have those whose thread has ended. */
	if (!tid || !len)
		return;
	snprintf(key, sizeof(key), "%u", nla_get_u32(tid));
	thread = mm_get_or_add(threads, key, json_object);
	mm_add_number(thread, "regions", 1);
	/* A region that is paged on demand can be the whole address space, and pins none of it. */
	mm_add_number(thread, "region_bytes",
		      nla_get_u64(len) > INT64_MAX ? 0 : (json_int_t)nla_get_u64(len));
}

static int on_regions(struct nl_msg *message, void *threads)
{
	struct nlattr *table = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_RES_MR);
	int left = table ? nla_len(table) : 0;

	for (struct nlattr *entry = table ? nla_data(table) : NULL; entry && nla_ok(entry, left);
	     entry = nla_next(entry, &left))
		add_region(threads, entry);
	return NL_OK;
}

/* Asks for a list: that of one device, unless `device` is NULL. */
static int dump(struct nl_sock *socket, int command, const json_t *device,
		nl_recvmsg_msg_cb_t on_message, json_t *result)
{
	struct nl_msg *request =
		mm_need(nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_DUMP));
	int ret = 0;

	if (device)
		ret = nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX,
				  (uint32_t)json_integer_value(device));
	ret = ret ?: nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, on_message, result);
	ret = ret ?: nl_send_auto(socket, request);
	nlmsg_free(request);
	return ret < 0 ? ret : nl_recvmsgs_default(socket);
}

json_t *mm_regions_by_thread(const char **why)
{
	json_t *devices = mm_need(json_array()), *threads = mm_need(json_object());
	struct nl_sock *socket = mm_need(nl_socket_alloc());
	int ret = nl_connect(socket, NETLINK_RDMA);

	nl_socket_disable_auto_ack(socket);
	ret = ret ?: dump(socket, RDMA_NLDEV_CMD_GET, NULL, on_device, devices);
	for (size_t i = 0; !ret && i < json_array_size(devices); i++)
		ret = dump(socket, RDMA_NLDEV_CMD_RES_MR_GET, json_array_get(devices, i),
			   on_regions, threads);
	nl_socket_free(socket);
	json_decref(devices);
	if (!ret)
		return threads;
	*why = ret == -NLE_PROTO_MISMATCH ? "the kernel has no RDMA subsystem loaded"
					  : nl_geterror(ret);
	json_decref(threads);
	return NULL;
}
