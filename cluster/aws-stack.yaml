AWSTemplateFormatVersion: "2010-09-09"
Description: What raysweep's cluster.yaml needs in an account. Only the bucket's contents cost anything.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may open SSH to the nodes, such as 203.0.113.7/32.
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])'
    ConstraintDescription: must be your own address or network, from /16 to /32, such as 203.0.113.7/32

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain  # results outlive the stack
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:  # a spot node can vanish in the middle of an upload
          - Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  Nodes:  # in the region's default VPC
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: raysweep nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}
  AmongNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Nodes.GroupId
      SourceSecurityGroupId: !GetAtt Nodes.GroupId
      IpProtocol: "-1"

  BucketAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetBucketLocation]
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub ${Bucket.Arn}/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]

  Autoscaling:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref HeadRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Launch
            Effect: Allow
            Action:
              - ec2:RunInstances
              - ec2:DescribeInstances
              - ec2:DescribeInstanceTypes
              - ec2:DescribeLaunchTemplateVersions
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
            Resource: "*"
          - Sid: TagAtLaunch
            Effect: Allow
            Action: ec2:CreateTags
            Resource: "*"
            Condition: {StringEquals: {ec2:CreateAction: RunInstances}}
          - Sid: ManageOwnNodes
            Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: "*"
            Condition: {StringEquals: {ec2:ResourceTag/ray-cluster-name: raysweep}}
          - Sid: GiveWorkersTheirRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt WorkerRole.Arn
          - Sid: FindTheImage
            Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          - Sid: FirstSpotRequestOfAnAccount
            Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: "*"
            Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {Roles: [!Ref WorkerRole]}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {Roles: [!Ref HeadRole]}

  # cluster.yaml names these two, so no id has to be copied into it.
  WorkerTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: raysweep-worker
      LaunchTemplateData:
        IamInstanceProfile: {Name: !Ref WorkerProfile}
        SecurityGroupIds: [!GetAtt Nodes.GroupId]
  HeadTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: raysweep-head
      LaunchTemplateData:
        IamInstanceProfile: {Name: !Ref HeadProfile}
        SecurityGroupIds: [!GetAtt Nodes.GroupId]

Outputs:
  Bucket:
    Description: For raysweep's --output.
    Value: !Sub s3://${Bucket}
