// SPDX-License-Identifier: BSD-2-Clause
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <rdma/rdma_netlink.h>

#include "summary.h"

struct survey {
	const struct mm_processes *list;
	MM_LIST(uint32_t) devices;
};

static int on_device(struct nl_msg *message, void *arg)
{
	struct nlattr *index = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct survey *survey = arg;

	if (index)
		MM_APPEND(survey->devices, nla_get_u32(index));
	return NL_OK;
}

static void add_region(const struct survey *survey, struct nlattr *entry)
{
	struct nlattr *tid = nla_find(nla_data(entry), nla_len(entry), RDMA_NLDEV_ATTR_RES_PID);
	struct nlattr *len = nla_find(nla_data(entry), nla_len(entry), RDMA_NLDEV_ATTR_RES_MRLEN);

	/* The kernel's own regions have no owner, nor have those whose thread has ended. */
	if (!tid || !len)
		return;
	/* A region that is paged on demand can be the whole address space, and pins none of it. */
	mm_live_add_region(survey->list, nla_get_u32(tid),
			   nla_get_u64(len) > INT64_MAX ? 0 : (int64_t)nla_get_u64(len));
}

static int on_regions(struct nl_msg *message, void *survey)
{
	struct nlattr *table = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_RES_MR);
	int left = table ? nla_len(table) : 0;

	for (struct nlattr *entry = table ? nla_data(table) : NULL; entry && nla_ok(entry, left);
	     entry = nla_next(entry, &left))
		add_region(survey, entry);
	return NL_OK;
}

/* Asks for a list: that of one device, unless `device` is NULL. */
static int dump(struct nl_sock *socket, int command, const uint32_t *device,
		nl_recvmsg_msg_cb_t on_message, struct survey *survey)
{
	struct nl_msg *request =
		mm_need(nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_DUMP));
	int ret = device ? nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device) : 0;

	ret = ret ?: nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, on_message, survey);
	ret = ret ?: nl_send_auto(socket, request);
	nlmsg_free(request);
	return ret < 0 ? ret : nl_recvmsgs_default(socket);
}

const char *mm_regions_count(const struct mm_processes *list)
{
	struct survey survey = { list };
	struct nl_sock *socket = mm_need(nl_socket_alloc());
	int ret = nl_connect(socket, NETLINK_RDMA);

	nl_socket_disable_auto_ack(socket);
	ret = ret ?: dump(socket, RDMA_NLDEV_CMD_GET, NULL, on_device, &survey);
	for (size_t i = 0; !ret && i < survey.devices.count; i++)
		ret = dump(socket, RDMA_NLDEV_CMD_RES_MR_GET, &survey.devices.at[i], on_regions,
			   &survey);
	nl_socket_free(socket);
	free(survey.devices.at);
	if (ret == -NLE_PROTO_MISMATCH)
		return "the kernel has no RDMA subsystem loaded";
	return ret ? nl_geterror(ret) : NULL;
}
